import type { Env } from "../objects/env.ts";
import type { Clock } from "../store/clock.ts";
import type { Access, EdgeCache } from "../store/edge-cache.ts";

/** What one request may use of the isolate that runs it. Every service takes this, and knows nothing of HTTP. */
export interface Edge {
  env: Env;
  access: Access;
  cache: EdgeCache;
  clock: Clock;
}

/** Awaits a write, then has the cache read D1 again. It does so after a failure too, as the write may have been stored. */
export async function thenRefresh<T>({ cache }: Edge, write: Promise<T>): Promise<T> {
  try {
    return await write;
  } finally {
    cache.invalidate();
  }
}
