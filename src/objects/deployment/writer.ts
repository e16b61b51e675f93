import type { Decision } from "../../core/changes/decide.ts";
import { findVersion } from "../../core/deployment/deployment.ts";
import { PROPAGATION_MS } from "../../core/limits.ts";
import type { RequestKey } from "../../core/request-key.ts";
import { commit } from "../../store/database.ts";
import { newStamp } from "../../store/journal.ts";
import { receiptStatements } from "../../store/receipts.ts";
import { decisionStatements } from "../../store/save-deployment.ts";
import type { Host } from "./host.ts";
import type { LoadedDeployment, Reader } from "./reader.ts";

/** Stores a decision in D1, and brings the object's memory in line with it. Its caller runs one write at a time. */
export class Writer {
  readonly #host: Host;
  readonly #reader: Reader;

  constructor(host: Host, reader: Reader) {
    this.#host = host;
    this.#reader = reader;
  }

  /** False if `before` is no longer what D1 holds, and then nothing was written. */
  async write(before: LoadedDeployment, decision: Decision, key: RequestKey | undefined): Promise<boolean> {
    const [{ db, address, clock, alarm }, reader] = [this.#host, this.#reader];
    const { state, changes, result } = decision;
    const [stamp, now] = [changes.length > 0 ? newStamp() : before.stamp, clock.now()];
    // The alarm is set first, so that what follows from the change happens even if this object dies as it commits.
    if (changes.length > 0 && (state.created || state.cascade)) await alarm.wakeBy(now + PROPAGATION_MS);
    reader.last = undefined;
    const statements = decisionStatements(db, address, before.state, decision, stamp);
    if (!(await commit(db, [...statements, ...receiptStatements(db, key, result, now)]))) return false;
    reader.last = { ...before, state, stamp };

    if (changes.some(({ kind }) => kind.startsWith("DELETE_"))) reader.fleet?.keepOnly(state);
    for (const buildId of [result.previous.current, result.previous.ramp?.buildId]) {
      const version = findVersion(state, buildId);
      if (version?.status === "DRAINING") reader.fleet?.demotedAt.set(version.buildId, clock.now());
    }
    if (state.created && changes.length > 0) (await reader.openFleet()).series.noteRouting(state, now);
    return true;
  }
}
