import type { Command } from "../../core/changes/command.ts";
import type { ChangeResult } from "../../core/changes/decide.ts";
import { takesPins } from "../../core/changes/drain.ts";
import { nextReview, reviewDelay } from "../../core/changes/review.ts";
import { type Deployment, findVersion, hasQueue, requireDeployment } from "../../core/deployment/deployment.ts";
import { refilledVersions } from "../../core/deployment/drainage.ts";
import { serverAuthor } from "../../core/deployment/history.ts";
import type { Clearance } from "../../core/executions/pins.ts";
import { FleetView, pollerKey, totalOf } from "../../core/fleet/fleet.ts";
import { fleetUpdateOf, type Report } from "../../core/fleet/report.ts";
import type { Sample } from "../../core/fleet/series.ts";
import { PROPAGATION_MS } from "../../core/limits.ts";
import type { Options } from "../../core/options.ts";
import type { Author } from "../../core/stored/values.ts";
import type { Clock } from "../../store/clock.ts";
import { Serial } from "../serial.ts";
import type { ShardPoll } from "./clearances.ts";
import type { Answers, ChangeRequest, Known, Writer } from "./writer.ts";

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

export const RETRY_MS = 1000;
/** An object that idles for 10 s loses its memory, and would start again from the shortest wait. */
const LONGEST_RETRY_MS = 8000;

/** Everything that a deployment's object does, in the order that it was asked. */
export class Coordinator {
  readonly #writer: Writer;
  readonly #shards: ShardPoll;
  readonly #clock: Clock;
  readonly #queue = new Serial();
  /** An edge's stamp that was found to be out of date, so that it prompts one read a second: a restore may bring it back. */
  #outdated: { stamp: string; until: number } | undefined;
  #readFailedAt = Number.NEGATIVE_INFINITY;
  #ticksFailSince: number | undefined;
  #hasLookedAhead = false;
  /** Called when a poller comes, returns or leaves. */
  onPollersChanged: () => Promise<void> = async () => {};

  constructor(writer: Writer, shards: ShardPoll, clock: Clock) {
    this.#writer = writer;
    this.#shards = shards;
    this.#clock = clock;
  }

  async change(request: ChangeRequest): Promise<ChangeResult> {
    const result = await this.#inTurn((answers) => this.#writer.change(request, answers));
    const forced = result.changes.filter(({ kind, details }) => kind.startsWith("DELETE_") && details.waived);
    const buildIds = forced.flatMap(({ details }) => details.buildIds ?? details.buildId ?? []);
    if (buildIds.length > 0 && !request.dryRun) await this.#shards.dropPermits(buildIds);
    return result;
  }

  /** Whether a shard may pin executions to a build. */
  permit(buildId: string, deliberate: boolean): Promise<boolean> {
    return this.#queue.run(async () => {
      const { state } = await this.#changed({ type: "permit", buildId, deliberate }, serverAuthor(""));
      return takesPins(state, buildId);
    });
  }

  /** A shard's last pin to a version has gone, or the namespace's options have changed. */
  review(): Promise<void> {
    this.#shards.forgetBusy();
    return this.#writer.wakeBy(this.#clock.now());
  }

  /** Answers a question from the state and the fleet as they stand. */
  look<T>(question: (state: Deployment, view: FleetView) => T): Promise<T> {
    return this.#queue.run(async () => {
      let known = await this.#writer.read();
      // A backlog that was reported while D1 was down has yet to reopen its version.
      while (refilledVersions(known.state, await this.#view(known)).length > 0) {
        known = await this.#changed({ type: "reopenRefilled" }, serverAuthor(""));
      }
      return question(known.state, await this.#view(known));
    });
  }

  series(spanMs: number): Promise<Sample[]> {
    return this.#queue.run(async () => {
      const { state } = await this.#writer.read();
      requireDeployment(state);
      const { series } = await this.#writer.openFleet();
      const now = this.#clock.now();
      return series.points(state, now - spanMs, now);
    });
  }

  /** In the queue, so that a report cannot slip between the check and the commit of a drain or a delete. */
  heartbeat({ report, keyName, edge }: Heartbeat): Promise<HeartbeatReply> {
    return this.#inTurn(async (answers) => {
      const { identity, buildId, queue, leaving } = report;
      let known = await this.#knownAt(edge);
      if (known && buildId !== null && !leaving && !hasQueue(findVersion(known.state, buildId), queue)) {
        known = await this.#changed({ type: "register", buildId, queue }, { identity, keyName, note: "" }, answers);
      }
      if (known && !known.state.created) return { stamp: known.stamp };
      const state = known?.state;
      const fleet = await this.#writer.openFleet();
      const view = new FleetView(fleet, edge.namespaceOptions, state, this.#clock.now());
      const update = fleetUpdateOf(view, state, report);
      const before = fleet.pollers.get(pollerKey(report));
      const wasLive = before !== undefined && view.isLive(before);
      fleet.apply(update, view);
      if (wasLive === leaving) await this.onPollersChanged();
      if (state && update.worked) fleet.series.noteOutcomes(state, view.now);

      const refilled = ({ state }: Known): boolean =>
        update.lanes.some(
          ({ value }) => totalOf(value.backlog) > 0 && findVersion(state, value.buildId)?.status === "DRAINED",
        );
      // One batch changes only a few versions.
      while (known && refilled(known)) known = await this.#changed({ type: "reopenRefilled" }, serverAuthor(""));
      const delay = reviewDelay(known?.state, update);
      if (delay !== undefined) await this.#writer.wakeBy(view.now + delay);
      else if (known && !this.#hasLookedAhead) await this.#lookAhead(known);
      return { stamp: known?.stamp ?? edge.stamp };
    });
  }

  /** Does whatever is due. It is safe to run early, late or twice. */
  async tick(): Promise<void> {
    try {
      await this.#inTurn(async (answers) => {
        const startedAt = this.#clock.now();
        const { changes } = await this.#writer.change(
          { command: { type: "review" }, author: serverAuthor("") },
          answers,
        );
        if (changes.length > 0) await this.#writer.wakeBy(startedAt);
        else await this.#lookAhead(this.#writer.known ?? (await this.#writer.read()), startedAt);
      }, this.#shards.stillBusy);
      this.#ticksFailSince = undefined;
    } catch {
      this.#ticksFailSince ??= this.#clock.now();
      // The platform gives up on an alarm that keeps throwing, and an outage of D1 must not strand a drain.
      await this.retryLater();
    }
  }

  /** Waits a tenth of the time that ticks have been failing, so that many deployments do not keep D1 overloaded. */
  retryLater(): Promise<void> {
    const now = this.#clock.now();
    const waitMs = (now - (this.#ticksFailSince ?? now)) / 10;
    return this.#writer.wakeBy(now + Math.min(Math.max(waitMs, RETRY_MS), LONGEST_RETRY_MS));
  }

  #inTurn<T>(job: (answers: Answers) => Promise<T>, known?: Map<string, Clearance>): Promise<T> {
    return this.#shards.run((answers) => this.#queue.run(() => job(answers)), known);
  }

  async #lookAhead(known: Known, now?: number): Promise<void> {
    await this.#writer.wakeBy(nextReview(known.settings.options, known.state, await this.#view(known, now)));
    this.#hasLookedAhead = true;
  }

  async #view({ state, settings }: Known, now = this.#clock.now()): Promise<FleetView> {
    return new FleetView(await this.#writer.fleetOf(state), settings.options, state, now);
  }

  async #changed(command: Command, author: Author, answers?: Answers): Promise<Known> {
    await this.#writer.change({ command, author }, answers);
    return this.#writer.known ?? this.#writer.read();
  }

  /** The state, read only if the edge hints that it moved. `undefined` if D1 is down and the edge vouches for the poller. */
  async #knownAt(edge: Heartbeat["edge"]): Promise<Known | undefined> {
    const { known } = this.#writer;
    const isOutdated = edge.stamp === this.#outdated?.stamp && this.#clock.now() < this.#outdated.until;
    if (known && (edge.stamp === known.stamp || isOutdated)) return known;
    if (edge.knowsPoller && this.#clock.now() - this.#readFailedAt < RETRY_MS) return known;
    try {
      const read = await this.#writer.read();
      if (read.stamp !== edge.stamp) this.#outdated = { stamp: edge.stamp, until: this.#clock.now() + PROPAGATION_MS };
      return read;
    } catch (error) {
      this.#readFailedAt = this.#clock.now();
      if (edge.knowsPoller) return known;
      throw error;
    }
  }
}
