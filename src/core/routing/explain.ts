import { absentDeployment } from "../deployment/deployment.ts";
import { pinOf } from "../executions/execution.ts";
import type { Execution } from "../stored/execution.ts";
import type { Change } from "../stored/history.ts";
import type { TaskQueue } from "../stored/values.ts";
import { nameBuild, quote } from "../words.ts";
import {
  bucketIn,
  type Claim,
  currentClaim,
  latest,
  type QueueRouting,
  routeQueue,
  type Target,
  targetAt,
} from "./routing.ts";

/** A deployment as it stood at some time, as far as one queue goes. */
export interface PastDeployment {
  deploymentName: string;
  /** Its builds that polled the queue. */
  buildIds: string[];
  /** Its last change of routing. */
  routedBy: Change | undefined;
  currentOrder: number;
  rampOrder: number;
}

export interface Explanation {
  target: Target;
  bucket: number;
  routing: QueueRouting;
  deploymentName: string | undefined;
  change: Change | undefined;
  message: string;
}

function claimOf({ deploymentName, buildIds, routedBy, currentOrder, rampOrder }: PastDeployment): Claim {
  const routing = routedBy?.after.routing ?? absentDeployment(deploymentName).routing;
  const has = (buildId: string | null | undefined): boolean =>
    typeof buildId === "string" && buildIds.includes(buildId);
  const [inCurrent, inRamping] = [has(routing.current), has(routing.ramp?.buildId)];
  return { deploymentName, routing, inCurrent, inRamping, currentOrder, rampOrder, updatedAt: routedBy?.time ?? 0 };
}

function why({ ramp }: QueueRouting, target: Target, bucket: number, past: PastDeployment | undefined): string {
  const place = `its bucket, ${bucket.toFixed(4)},`;
  if (ramp && target === ramp.target) return `${place} is within the ${ramp.percentage}% ramp`;
  const current = past?.routedBy?.after.routing.current ?? null;
  const base = target.version
    ? "that is the current version"
    : current !== null
      ? `the current version, ${nameBuild(current)}, does not poll this queue`
      : past
        ? "no build is current"
        : "no versioned worker polls this queue";
  return ramp ? `${base}, and ${place} is outside the ${ramp.percentage}% ramp` : base;
}

/** A route to the unversioned workers names no deployment, so this ranks the claims as `routeQueue` does. */
const followedToNoBuild = (claims: readonly Claim[], { ramp }: QueueRouting): string | undefined =>
  (currentClaim(claims) ?? ramp?.target.version ?? latest(claims, (claim) => claim.currentOrder))?.deploymentName;

/** Routes an id by the same rule as a live table does, and says why. */
export function explain(namespace: string, queue: TaskQueue, past: readonly PastDeployment[], id: string): Explanation {
  const claims = past.map(claimOf);
  const routing = routeQueue(namespace, queue, claims);
  const bucket = bucketIn(routing, id);
  const target = targetAt(routing, bucket);
  const followed = target.version?.deploymentName ?? followedToNoBuild(claims, routing);
  const decider = past.find(({ deploymentName }) => deploymentName === followed);
  const change = decider?.routedBy;
  const where = nameBuild(target.version?.buildId ?? null);
  const by = change?.identity ? ` by ${quote(change.identity)}` : "";
  const setBy = change ? ` Routing was set in change ${change.number} of ${quote(decider.deploymentName)}${by}.` : "";
  const message = `Task ${quote(id)} is routed to ${where}: ${why(routing, target, bucket, decider)}.${setBy}`;
  return { target, bucket, routing, deploymentName: decider?.deploymentName, change, message };
}

/** A sentence to follow an explanation, where a pin overrules the ramp. */
export function aboutPin(execution: Execution | undefined): string {
  const pin = execution && pinOf({ ...execution, status: "OPEN" });
  if (!pin) return "";
  return ` But the execution of this id ${execution.status === "OPEN" ? "is" : "was"} pinned to ${nameBuild(pin.buildId)}, which takes its tasks.`;
}
