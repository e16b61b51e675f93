import { delayOf } from "../../core/executions/expiry.ts";
import { closed } from "../../core/executions/step.ts";
import { settle } from "../on-demand.ts";
import type { ShardConfig } from "./config.ts";
import type { ShardStore } from "./store.ts";

const CHUNK = 1000;
/** A shard with open executions sweeps this often, in case the message about a new time to live was lost. */
const BACKSTOP_MS = 24 * 60 * 60 * 1000;
/** Deadlines that fall closer together than this are met in one sweep. */
const LEAST_GAP_MS = 500;

/** Expires and prunes a bounded amount, and returns when to sweep again. */
export async function sweep(store: ShardStore, config: ShardConfig): Promise<number> {
  const { now } = config;
  const delays = new Map<string, number>();
  for (const { group } of store.timerGroups()) delays.set(group, await settle(() => delayOf(config, group)));
  // Stale options may hold a time to live that has since been lifted, so nothing expires by them.
  if (config.stale) throw new Error("The options are out of date");

  let room = CHUNK;
  store.transaction(() => {
    for (const [group, delay] of delays) {
      for (const execution of Number.isFinite(delay) ? store.timedUpTo(group, now - delay, room) : []) {
        room--;
        if (execution.status === "OPEN") store.save(execution, closed(execution, "EXPIRED", now));
        else store.forget(execution.id);
      }
    }
  });
  const deadlines = store.timerGroups().map(({ group, earliest }) => {
    return Math.min(earliest + (delays.get(group) ?? 0), now + BACKSTOP_MS);
  });
  const next = Math.min(store.pruneReceipts(now, CHUNK), ...deadlines);
  return next <= now ? now : Math.max(next, now + LEAST_GAP_MS);
}
