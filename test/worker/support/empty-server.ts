import { applyD1Migrations, reset, runInDurableObject } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { isolateCache } from "../../../src/store/isolate-cache.ts";
import { reusableNames } from "./reusable-names.ts";

/** Wipes D1, and every object that a later test could reach. */
export async function emptyServer() {
  // `reset` misses whatever workerd has evicted for being idle, D1 included, so those are woken first.
  const stubs = Object.entries(reusableNames).flatMap(([binding, names]) =>
    [...names].map((name) => env[binding].getByName(name)),
  );
  await Promise.all(stubs.map((stub) => runInDurableObject(stub, () => {})));
  await env.DB.prepare("SELECT 1").run();
  await reset();
  for (const names of Object.values(reusableNames)) names.clear();
  await applyD1Migrations(env.DB, env.MIGRATIONS);
  isolateCache.invalidate();
}
