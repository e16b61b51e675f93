import { LRUCache } from "lru-cache";
import { type PollAnswer, spellLane, spellVersioningInfo } from "../contract/routing.ts";
import { fnv1a64 } from "../core/fnv.ts";
import type { NamespaceTable } from "../core/routing/namespace-table.ts";
import { lanesOf } from "../core/routing/queue-lanes.ts";
import type { QueueRouting } from "../core/routing/routing.ts";
import type { TaskQueue } from "../core/stored/values.ts";
import type { Cached } from "../store/edge-cache.ts";
import type { StampedDeployment } from "../store/load-deployment.ts";
import type { Edge } from "./edge.ts";

export interface WatchedQueue {
  namespace: string;
  queue: TaskQueue;
  deploymentName: string | undefined;
}

export type QueueState = Pick<PollAnswer, "cursor" | "versioningInfo" | "lanes">;

/** How often a waiting poll looks at this isolate's table. */
const RECHECK_MS = 200;
/** An answer is rebuilt this often, since a deleted lane drops out of it with time, and no change says so. */
const REUSE_MS = 60_000;
const MOST_DEPLOYMENTS = 10;

/** Recent answers, since a change wakes a whole fleet at once. Each holds its deployments' stamps, to tell if it is old. */
const recentAnswers = new LRUCache<string, { routing: QueueRouting; stamps: string; at: number; state: QueueState }>({
  maxSize: 4 * 1024 * 1024,
  sizeCalculation: ({ state }, key) => stateBytes(key, state),
});

const stateBytes = (key: string, { lanes }: QueueState): number =>
  lanes.reduce((sum, { buildId }) => sum + 400 + 2 * buildId.length, 2000 + 2 * key.length);

function spellState(watched: WatchedQueue, table: NamespaceTable, from: StampedDeployment[], now: number): QueueState {
  const { namespace, queue, deploymentName } = watched;
  const routing = table.routingOf(queue);
  const key = JSON.stringify([namespace, queue.type, queue.name, deploymentName]);
  const stamps = from.map(({ stamp }) => stamp).join();
  const known = recentAnswers.get(key);
  if (known?.routing === routing && known.stamps === stamps && now - known.at < REUSE_MS) return known.state;

  const versioningInfo = spellVersioningInfo(routing);
  const deployments = from.map(({ state }) => state);
  const lanes = lanesOf(namespace, queue, routing, deployments, now).map(spellLane);
  const summary = lanes.map(({ lane, status }) => lane.slice(-16) + status.slice(-4)).sort();
  const state = { cursor: fnv1a64(JSON.stringify(versioningInfo) + summary.join("")), versioningInfo, lanes };
  if (table.claimsOn(queue).length > 0) recentAnswers.set(key, { routing, stamps, at: now, state });
  return state;
}

/** A watcher that names no deployment hears of those that the queue follows, and then of others that poll it. */
function deploymentsOn(table: NamespaceTable, queue: TaskQueue): string[] {
  return table
    .claimsOn(queue)
    .map(({ deploymentName, inCurrent, inRamping, currentOrder, rampOrder }) => ({
      deploymentName,
      rank: Math.max(inCurrent ? currentOrder : 0, inRamping ? rampOrder : 0),
    }))
    .sort((a, b) => b.rank - a.rank || (a.deploymentName < b.deploymentName ? -1 : 1))
    .slice(0, MOST_DEPLOYMENTS)
    .map(({ deploymentName }) => deploymentName);
}

async function look({ cache, access, clock }: Edge, watched: WatchedQueue): Promise<Cached<QueueState>> {
  const { namespace, queue, deploymentName } = watched;
  const table = await cache.table(access, namespace);
  const names = deploymentName === undefined ? deploymentsOn(table.value, queue) : [deploymentName];
  const stored = await Promise.all(names.map(await cache.deployments(access, namespace)));
  const deployments = stored.map(({ value }) => value);
  return {
    value: spellState(watched, table.value, deployments, clock.now()),
    stale: table.stale || stored.some(({ stale }) => stale),
  };
}

/** A queue's state, once it differs from `cursor` or `until` has come. The wait goes on even if the caller hangs up. */
export async function watchQueue(
  edge: Edge,
  watched: WatchedQueue,
  cursor: string | undefined,
  until: number,
): Promise<Cached<QueueState> & { waited: boolean }> {
  for (let waited = false; ; waited = true) {
    const seen = await look(edge, watched);
    const left = until - edge.clock.now();
    if (seen.value.cursor !== cursor || left <= 0) return { ...seen, waited };
    const untilExpiry = edge.cache.freshForMs;
    await edge.clock.sleep(Math.min(left, RECHECK_MS, untilExpiry > 0 ? untilExpiry : RECHECK_MS));
  }
}
