import { REVIEW_MS } from "../../core/changes/review.ts";
import type { Version } from "../../core/deployment/deployment.ts";
import { type Clearance, ShardsUnasked, totalPins } from "../../core/executions/pins.ts";
import type { Clock } from "../../store/clock.ts";

/** Asks every shard to drop its permits for some builds. Each shard that is busy with one says so. */
export type AskShards = (buildIds: string[]) => Promise<{ buildId: string; open: number }[]>;

/** A deployment's half of the drainage protocol: it gathers what the rules need to hear from the shards. */
export class ShardPoll {
  readonly #ask: AskShards;
  readonly #clock: Clock;
  /** A busy shard says when that ends, so until then a review need not ask again. */
  #busy = new Map<string, Clearance & { askedAt: number }>();

  constructor(ask: AskShards, clock: Clock) {
    this.#ask = ask;
    this.#clock = clock;
  }

  get stillBusy(): Map<string, Clearance> {
    return new Map([...this.#busy].filter(([, { askedAt }]) => this.#clock.now() - askedAt < REVIEW_MS / 2));
  }

  /** A new map, so that an answer which is still on its way is not kept either. */
  forgetBusy(): void {
    this.#busy = new Map();
  }

  /** Runs `job` again each time that it needs more answers. The shards are asked between runs, outside any queue. */
  async run<T>(
    job: (clearances: Map<string, Clearance>) => Promise<T>,
    clearances = new Map<string, Clearance>(),
  ): Promise<T> {
    for (;;) {
      try {
        return await job(clearances);
      } catch (error) {
        if (!(error instanceof ShardsUnasked)) throw error;
        await this.#gather(error.versions, clearances);
      }
    }
  }

  async #gather(versions: readonly Version[], clearances: Map<string, Clearance>): Promise<void> {
    const [remembered, askedAt] = [this.#busy, this.#clock.now()];
    const busy = Map.groupBy(await this.#ask(versions.map(({ buildId }) => buildId)), ({ buildId }) => buildId);
    for (const { buildId, changedBy } of versions) {
      const clearance = { changedBy, clear: !busy.has(buildId), open: totalPins(busy.get(buildId) ?? []) };
      clearances.set(buildId, clearance);
      if (clearance.clear) remembered.delete(buildId);
      else remembered.set(buildId, { ...clearance, askedAt });
    }
  }

  /** After a forced delete. It may fail: a pin that slips in is shown as stranded, like those before it. */
  async dropPermits(buildIds: string[]): Promise<void> {
    await this.#ask(buildIds).catch(() => {});
  }
}
