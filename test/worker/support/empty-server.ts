import { applyD1Migrations, reset } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { isolateCache } from "../../../src/store/isolate-cache.ts";

/** Wipes D1 and every object. */
export async function emptyServer() {
  await reset();
  await applyD1Migrations(env.DB, env.MIGRATIONS);
  isolateCache.invalidate();
}
