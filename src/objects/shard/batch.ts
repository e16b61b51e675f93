import { sameVersion, type VersionId } from "../../core/deployment/deployment.ts";
import { type Execution, pinOf, versionKey } from "../../core/executions/execution.ts";
import { delayOf, timerOf, touched } from "../../core/executions/expiry.ts";
import { type ExecutionCommand, type ExecutionResult, step } from "../../core/executions/step.ts";
import { RETENTION_MS } from "../../core/limits.ts";
import { type Outcome, Refusal, refusedBy } from "../../core/refusal.ts";
import type { RequestKey } from "../../core/request-key.ts";
import { quote } from "../../core/words.ts";
import { asRefusal } from "../../store/database.ts";
import { type LazyWorld, Need } from "./config.ts";
import type { Permits } from "./permits.ts";
import type { ShardStore } from "./store.ts";

export interface Item {
  id: string;
  command: ExecutionCommand;
  key?: RequestKey;
}

export interface Answered extends ExecutionResult {
  stale?: boolean;
}

/** A round fetches at least one thing that an item lacked, and an item lacks only a few. */
const MOST_ROUNDS = 16;
const RETRY_MS = 1000;

const unavailable = (what: string): Refusal => new Refusal("STORAGE_UNAVAILABLE", `${what} Retry shortly.`);

/** One call's commands. Each is checked and written in one turn; one that lacks something waits for a later round. */
export class Batch {
  /** The earliest time at which something written here falls due. */
  dueAt = Number.POSITIVE_INFINITY;
  readonly #store: ShardStore;
  readonly #permits: Permits;
  readonly #world: LazyWorld;
  readonly #permitFailures = new Map<string, Refusal>();
  readonly #delays = new Map<string, number | undefined>();

  constructor(store: ShardStore, permits: Permits, world: LazyWorld) {
    this.#store = store;
    this.#permits = permits;
    this.#world = world;
  }

  async run(items: readonly Item[]): Promise<Outcome<Answered>[]> {
    const gaveUp = refusedBy(unavailable("Routing kept changing while this execution was being placed."));
    const outcomes: Outcome<Answered>[] = items.map(() => gaveUp);
    let pending = [...items.entries()];
    for (let round = 0; round < MOST_ROUNDS && pending.length > 0; round++) {
      const needs = new Map<string, Need>();
      const waitingIds = new Set<string>();
      pending = this.#store.transaction(() =>
        pending.filter(([at, item]) => {
          if (waitingIds.has(item.id)) return true;
          try {
            outcomes[at] = { value: this.apply(item) };
          } catch (error) {
            if (error instanceof Need) {
              needs.set(error.key, error);
              waitingIds.add(item.id);
            } else outcomes[at] = refusedBy(error);
          }
          return waitingIds.has(item.id);
        }),
      );
      await Promise.all([...needs.values()].map((need) => need.fetch()));
    }
    return outcomes;
  }

  /** Writes nothing unless it returns. */
  apply({ id, command, key }: Item): Answered {
    const earlier = this.#store.findReceipt<ExecutionResult>(key);
    if (earlier) return earlier;
    const world = this.#world;
    const known = this.#store.find(id);
    const { execution, result, deliberate } = step(world, id, known, command);
    const delay = this.#delayFor(execution);
    if (world.stale && command.type === "start" && known?.status !== "OPEN") {
      throw unavailable("Storage is down, and a new execution is never placed from an old table.");
    }
    const pin = pinOf(execution);
    if (pin && !sameVersion(pin, pinOf(known))) this.#requirePermit(pin, deliberate);

    const { now } = world;
    const next = touched(execution, now);
    if (JSON.stringify(next) !== JSON.stringify(known)) this.#store.save(known, next);
    this.remember(key, result);
    const timerDue = delay === undefined ? now + RETRY_MS : (timerOf(next)?.at ?? now) + delay;
    this.dueAt = Math.min(this.dueAt, timerDue, now + RETENTION_MS);
    return { ...result, stale: world.stale };
  }

  remember(key: RequestKey | undefined, answer: unknown): void {
    if (!key) return;
    this.#store.saveReceipt(key, answer, this.#world.now);
    this.dueAt = Math.min(this.dueAt, this.#world.now + RETENTION_MS);
  }

  /** `undefined` while the options cannot be read, which must not stop running work. */
  #delayFor(execution: Execution): number | undefined {
    const group = timerOf(execution)?.group;
    if (group === undefined) return Number.POSITIVE_INFINITY;
    if (!this.#delays.has(group)) {
      try {
        this.#delays.set(group, delayOf(this.#world, group));
      } catch (error) {
        if (!(error instanceof Refusal)) throw error;
        this.#world.stale = true;
        this.#delays.set(group, undefined);
      }
    }
    return this.#delays.get(group);
  }

  #requirePermit(version: VersionId, deliberate: boolean): void {
    const pin = versionKey(version);
    if (this.#permits.mayPin(pin)) return;
    const key = `${deliberate ? "deliberate" : "routed"} pin ${pin}`;
    const failure = this.#permitFailures.get(key);
    if (failure) throw failure;
    throw new Need(key, async () => {
      try {
        if (await this.#permits.request(pin, deliberate)) return;
        if (!deliberate) return this.#world.refusedPin(pin);
        throw new Refusal(
          "VERSION_GONE",
          `Build ${quote(version.buildId)} of deployment ${quote(version.deploymentName)} is deleted or was never registered, so nothing can be pinned to it. Have one of its workers poll first.`,
        );
      } catch (error) {
        this.#permitFailures.set(key, asRefusal(error));
      }
    });
  }
}
