import {
  DeploymentObject as RealDeploymentObject,
  ExecutionShard as RealExecutionShard,
  WebhookNotifier as RealWebhookNotifier,
} from "../../../src/index.ts";
import { EdgeCache } from "../../../src/store/edge-cache.ts";
import { clock } from "./clock.ts";
import { intercepted, objectCalls } from "./intercept.ts";
import { noteObject } from "./reusable-names.ts";

export { default } from "../../../src/index.ts";

const observed = (env) => intercepted(env, (call, proceed) => objectCalls.around(call, proceed));

/** A test that restarts or wipes the objects cuts short any alarm that is ringing. Every other error still shows. */
function unlessCutShort(error) {
  if (!/^Application called (abort|delete)AllDurableObjects/.test(error.message)) throw error;
}

const underTest = (binding, Real, newCache) =>
  class extends Real {
    constructor(ctx, env) {
      super(ctx, observed(env), clock, newCache?.());
      noteObject(binding, ctx.id);
    }

    alarm() {
      return super.alarm().catch(unlessCutShort);
    }
  };

export class DeploymentObject extends underTest("DEPLOYMENTS", RealDeploymentObject) {}
export class WebhookNotifier extends underTest("NOTIFIER", RealWebhookNotifier) {}
/** Each shard has a cache of its own, as it may on Cloudflare. */
export class ExecutionShard extends underTest("SHARDS", RealExecutionShard, () => new EdgeCache(clock)) {}
