import type { Command } from "../../core/changes/command.ts";
import { type ChangeResult, decide } from "../../core/changes/decide.ts";
import { takesPins } from "../../core/changes/drain.ts";
import type { Facts } from "../../core/changes/facts.ts";
import { nextReview, reviewDelay } from "../../core/changes/review.ts";
import { type Deployment, findVersion, hasQueue, requireDeployment } from "../../core/deployment/deployment.ts";
import { refilledVersions } from "../../core/deployment/drainage.ts";
import { serverAuthor } from "../../core/deployment/history.ts";
import { FleetView, pollerKey } from "../../core/fleet/fleet.ts";
import { fleetUpdateOf, type Report, refillsDrained } from "../../core/fleet/report.ts";
import type { Sample } from "../../core/fleet/series.ts";
import { PROPAGATION_MS } from "../../core/limits.ts";
import type { Options } from "../../core/options.ts";
import { untilCommitted } from "../../store/database.ts";
import { findReceipt, type Write } from "../../store/receipts.ts";
import { settle } from "../on-demand.ts";
import { Serial } from "../serial.ts";
import { type Clearances, ShardNeed } from "./clearances.ts";
import { factsFor } from "./facts.ts";
import type { Host } from "./host.ts";
import type { LoadedDeployment, Reader } from "./reader.ts";
import type { StrandedWatch } from "./stranded-watch.ts";
import { Writer } from "./writer.ts";

export interface ChangeRequest extends Write {
  command: Command;
  dryRun?: boolean;
}

export interface Heartbeat {
  report: Report;
  keyName: string;
  /** What the edge has cached, which spares the object a read of D1 for each heartbeat. */
  edge: { stamp: string; namespaceOptions: Options; knowsPoller: boolean };
}

export interface HeartbeatReply {
  /** The stamp of the state that now stands. An edge that has another is behind. */
  stamp: string;
}

const RETRY_MS = 1000;
/** An object that idles for 10 s loses its memory, and would start again from the shortest wait. */
const LONGEST_RETRY_MS = 8000;

/** Runs a deployment's changes, reads and reports one at a time, in the order that they came. */
export class Coordinator {
  readonly #host: Host;
  readonly #reader: Reader;
  readonly #writer: Writer;
  readonly #clearances: Clearances;
  readonly #strandedWatch: StrandedWatch;
  readonly #queue = new Serial();
  /** An edge's stamp that D1 has shown to be old. It is checked again each second, as a restore may make it current. */
  #outdated: { stamp: string; until: number } | undefined;
  #readFailedAt = Number.NEGATIVE_INFINITY;
  #alarmsFailSince: number | undefined;
  /** False after a restart, when the alarm may have been lost. */
  #hasScheduledReview = false;

  constructor(host: Host, reader: Reader, clearances: Clearances, strandedWatch: StrandedWatch) {
    this.#host = host;
    this.#reader = reader;
    this.#writer = new Writer(host);
    this.#clearances = clearances;
    this.#strandedWatch = strandedWatch;
  }

  async change(request: ChangeRequest): Promise<ChangeResult> {
    const result = await this.#inTurn((shards) => this.#decide(request, shards));
    const forced = result.changes.filter(({ kind, details }) => kind.startsWith("DELETE_") && details.waived);
    const buildIds = forced.flatMap(({ details }) => details.buildIds ?? details.buildId ?? []);
    if (buildIds.length > 0 && !request.dryRun) await this.#clearances.dropPermits(buildIds);
    return result;
  }

  /** Whether a shard may pin executions to a build. */
  permit(buildId: string, deliberate: boolean): Promise<boolean> {
    return this.#inTurn(async (shards) => {
      const { state } = await this.#stateAfter({ type: "permit", buildId, deliberate }, shards);
      return takesPins(state, buildId);
    });
  }

  /** A shard's last pin to a version has gone, or the namespace's options have changed. */
  review(): Promise<void> {
    this.#clearances.forgetBusy();
    return this.#host.alarm.wakeIn(0);
  }

  /** Answers a question from the state and the fleet as they stand. */
  look<T>(question: (state: Deployment, view: FleetView) => T): Promise<T> {
    return this.#inTurn(async (shards) => {
      let loaded = await this.#reader.read();
      // A backlog that was reported while D1 was down has yet to put its drained version back to draining.
      while (refilledVersions(loaded.state, await this.#view(loaded)).length > 0) {
        loaded = await this.#stateAfter({ type: "reopenRefilled" }, shards);
      }
      return question(loaded.state, await this.#view(loaded));
    });
  }

  series(spanMs: number): Promise<Sample[]> {
    return this.#queue.run(async () => {
      const { state } = await this.#reader.read();
      requireDeployment(state);
      const { series } = await this.#reader.openFleet();
      const now = this.#host.clock.now();
      return series.points(state, now - spanMs, now);
    });
  }

  /** Takes its turn in the queue, so that a report cannot slip between the check and the commit of a drain or a delete. */
  heartbeat({ report, keyName, edge }: Heartbeat): Promise<HeartbeatReply> {
    return this.#inTurn(async (shards) => {
      const { identity, buildId, queue, leaving } = report;
      let loaded = await this.#loadFor(edge);
      if (loaded && buildId !== null && !leaving && !hasQueue(findVersion(loaded.state, buildId), queue)) {
        loaded = await this.#stateAfter({ type: "register", buildId, queue }, shards, { identity, keyName, note: "" });
      }
      if (loaded && !loaded.state.created) return { stamp: loaded.stamp };
      const state = loaded?.state;
      const fleet = await this.#reader.openFleet();
      const view = new FleetView(fleet, edge.namespaceOptions, state, this.#host.clock.now());
      const update = fleetUpdateOf(view, state, report);
      const before = fleet.pollers.get(pollerKey(report));
      const wasLive = before !== undefined && view.isLive(before);
      fleet.apply(update, view);
      if (wasLive === leaving) await this.#strandedWatch.pollersChanged();
      if (state && update.worked) fleet.series.noteOutcomes(state, view.now);

      // One decision reopens only a few versions, so it is repeated.
      while (loaded && refillsDrained(loaded.state, update)) {
        loaded = await this.#stateAfter({ type: "reopenRefilled" }, shards);
      }
      const delay = reviewDelay(loaded?.state, update);
      if (delay !== undefined) await this.#host.alarm.wakeBy(view.now + delay);
      else if (loaded && !this.#hasScheduledReview) await this.#scheduleReview(loaded);
      return { stamp: loaded?.stamp ?? edge.stamp };
    });
  }

  /** Does whatever is due. It is safe to run early, late or twice. */
  async doDueWork(): Promise<void> {
    const { clock, alarm } = this.#host;
    try {
      await this.#inTurn(async (shards) => {
        const startedAt = clock.now();
        const { changes } = await this.#decide({ command: { type: "review" }, author: serverAuthor("") }, shards);
        if (changes.length > 0) await alarm.wakeBy(startedAt);
        else await this.#scheduleReview(this.#reader.last ?? (await this.#reader.read()), startedAt);
      }, true);
      this.#alarmsFailSince = undefined;
    } catch {
      this.#alarmsFailSince ??= clock.now();
      // The platform gives up on an alarm that keeps throwing, and an outage of D1 must not strand a drain.
      await this.retryLater();
    }
  }

  /** Waits a tenth of the time that the alarm's work has been failing, so that many deployments do not keep D1 overloaded. */
  retryLater(): Promise<void> {
    const now = this.#host.clock.now();
    const waitMs = (now - (this.#alarmsFailSince ?? now)) / 10;
    return this.#host.alarm.wakeIn(Math.min(Math.max(waitMs, RETRY_MS), LONGEST_RETRY_MS));
  }

  /** A job that needs the shards leaves the queue while they are asked, and then joins it again at the back. */
  #inTurn<T>(job: (shards: Facts["clearances"]) => Promise<T>, trustsBusy = false): Promise<T> {
    const shards = this.#clearances.forRequest(trustsBusy);
    return settle(() => this.#queue.run(() => job(shards)));
  }

  /** Reads, decides and writes, and starts again if D1 has changed meanwhile. */
  #decide({ command, author, key, dryRun }: ChangeRequest, shards: Facts["clearances"]): Promise<ChangeResult> {
    const { db, clock, alarm } = this.#host;
    return untilCommitted(async () => {
      const earlier = dryRun ? undefined : await findReceipt<ChangeResult>(db, key);
      if (earlier) return earlier;
      const loaded = await this.#reader.read();
      const facts = await factsFor(this.#host, this.#reader, loaded, shards);
      const decision = await settle(
        () => decide(loaded.state, command, author, { ...facts, now: clock.now() }),
        ShardNeed,
      );
      // A dry run answers with the token that stands, so that the change which was shown can be made on it.
      if (dryRun) return { ...decision.result, conflictToken: loaded.state.conflictToken };
      const [{ state, changes }, now] = [decision, clock.now()];
      // The alarm is set first, so that what follows from the change happens even if this object dies as it commits.
      if (changes.length > 0 && (state.created || state.cascade)) await alarm.wakeBy(now + PROPAGATION_MS);
      this.#reader.last = undefined;
      const stored = await this.#writer.write(loaded, decision, key, now);
      if (stored) await this.#reader.follow(stored, decision, now);
      return stored ? decision.result : undefined;
    });
  }

  async #stateAfter(
    command: Command,
    shards: Facts["clearances"],
    author = serverAuthor(""),
  ): Promise<LoadedDeployment> {
    await this.#decide({ command, author }, shards);
    return this.#reader.last ?? this.#reader.read();
  }

  async #scheduleReview(loaded: LoadedDeployment, now?: number): Promise<void> {
    await this.#host.alarm.wakeBy(nextReview(loaded.settings.options, loaded.state, await this.#view(loaded, now)));
    this.#hasScheduledReview = true;
  }

  async #view({ state, settings }: LoadedDeployment, now = this.#host.clock.now()): Promise<FleetView> {
    return new FleetView(await this.#reader.fleetOf(state), settings.options, state, now);
  }

  /** Reads D1 only if the edge's stamp is not ours. While D1 is down, a poller that the edge knows goes on without it. */
  async #loadFor(edge: Heartbeat["edge"]): Promise<LoadedDeployment | undefined> {
    const [{ last }, { clock }] = [this.#reader, this.#host];
    const isOutdated = edge.stamp === this.#outdated?.stamp && clock.now() < this.#outdated.until;
    if (last && (edge.stamp === last.stamp || isOutdated)) return last;
    if (edge.knowsPoller && clock.now() - this.#readFailedAt < RETRY_MS) return last;
    try {
      const read = await this.#reader.read();
      if (read.stamp !== edge.stamp) this.#outdated = { stamp: edge.stamp, until: clock.now() + PROPAGATION_MS };
      return read;
    } catch (error) {
      this.#readFailedAt = clock.now();
      if (edge.knowsPoller) return last;
      throw error;
    }
  }
}
