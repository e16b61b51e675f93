import { NotFoundError } from "../../client/errors.ts";
import type { Router } from "../../client/router.ts";
import type { WireLane } from "../../contract/routing.ts";
import { idProblem } from "../../core/names.ts";
import type { VersionId } from "../../core/stored/values.ts";
import type { Broker, IdleTask } from "./broker.ts";
import type { Service } from "./service.ts";

/**
 * How often a lane is searched: every `leastMs`, and less often if a search takes long.
 * A `live` lane takes new work and is searched rarely: it holds a misplaced task only after executions were moved.
 */
const SEARCH_PACE = { forward: { leastMs: 1000, durationFactor: 10 }, live: { leastMs: 10_000, durationFactor: 100 } };
const MOST_PINS_LISTED = 20_000;

/** Moves tasks that a rollback, a promotion or a move of executions left in the wrong lane. Safe in many processes. */
export class Forwarder {
  readonly #service: Service;
  readonly #router: Router;
  readonly #broker: Broker;
  readonly #nextSearchAt = new Map<string, number>();

  constructor(service: Service, router: Router, broker: Broker) {
    this.#service = service;
    this.#router = router;
    this.#broker = broker;
    router.onChange(() => this.#nextSearchAt.clear());
  }

  /** Searches the lanes that are due. */
  async pass(signal: AbortSignal): Promise<void> {
    for (const lane of this.#router.lanes) {
      const startedAt = Date.now();
      if (signal.aborted || this.#router.stale || startedAt < (this.#nextSearchAt.get(lane.lane) ?? 0)) continue;
      const { leastMs, durationFactor } = lane.forward ? SEARCH_PACE.forward : SEARCH_PACE.live;
      const table = this.#router.lanes;
      const moved = await this.#search(lane, signal).catch(this.#service.onError);
      const canRest = !moved && table === this.#router.lanes;
      if (canRest)
        this.#nextSearchAt.set(lane.lane, startedAt + Math.max(leastMs, (Date.now() - startedAt) * durationFactor));
    }
  }

  async #search({ lane, deploymentVersion }: WireLane, signal: AbortSignal): Promise<number> {
    let moved = 0;
    let pinnedHere: Set<string> | undefined;
    let skipsSteps = false;
    const targetOfStep = async (executionId: string): Promise<string> => {
      if (skipsSteps) return lane;
      try {
        pinnedHere ??= await this.#pinnedTo(deploymentVersion);
        return pinnedHere.has(executionId) ? lane : await this.#targetOfStep(executionId, lane);
      } catch (error) {
        // Other tasks must still be moved while executions cannot be read. Steps are left for the next search.
        skipsSteps = true;
        this.#service.onError(error);
        return lane;
      }
    };
    for await (const page of this.#broker.idleTasks(lane)) {
      const targets = await this.#targetsOf(page, lane);
      for (const task of page) {
        if (signal.aborted || this.#router.stale) return moved;
        const target =
          task.executionId === undefined ? (targets.get(task) ?? lane) : await targetOfStep(task.executionId);
        if (target !== lane && (await this.#broker.move(task, lane, target))) moved++;
      }
    }
    return moved;
  }

  /** The executions pinned to a version. Listing them saves a route request for each step that is in the right lane. */
  async #pinnedTo(version: VersionId | null): Promise<Set<string>> {
    const ids = new Set<string>();
    if (!version) return ids;
    const pinned = this.#service.client.executions.list({ ...version, pageSize: 1000, retries: 0 });
    for await (const { executionId } of pinned) {
      if (ids.add(executionId).size >= MOST_PINS_LISTED) break;
    }
    return ids;
  }

  #takesWork(lane: string): boolean {
    return !this.#router.lanes.some((entry) => entry.lane === lane && entry.forward);
  }

  /** Routes a page's tasks that are not steps. It asks the server, since their producer may have a newer table. */
  async #targetsOf(page: IdleTask[], lane: string): Promise<Map<IdleTask, string | undefined>> {
    const tasks = page.filter(({ executionId }) => executionId === undefined);
    if (tasks.length === 0 || this.#takesWork(lane)) return new Map();
    // Tasks added without the adapter have unchecked keys, and one invalid key would fail the whole batch.
    const keys = tasks.map(({ id, key }) => (idProblem(key) ? id.slice(0, 200).toWellFormed() : key));
    const { targets, assignments } = await this.#service.client.routeBatch(this.#router.taskQueue, keys, {
      fresh: true,
      retries: 0,
    });
    return new Map(tasks.map((task, at) => [task, targets[assignments[at] ?? -1]?.lane]));
  }

  async #targetOfStep(executionId: string, lane: string): Promise<string> {
    try {
      const route = await this.#service.client.executions.route(executionId, {
        taskQueue: this.#router.taskQueue,
        retries: 0,
      });
      const isPinned = route.reason === "PINNED" || route.reason === "OVERRIDE";
      return route.stale || (this.#takesWork(lane) && !isPinned) ? lane : route.lane;
    } catch (error) {
      // The step of a closed execution stays with the build that began it.
      if (error instanceof NotFoundError) return lane;
      throw error;
    }
  }
}
