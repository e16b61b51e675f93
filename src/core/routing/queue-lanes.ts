import { type Deployment, hasQueue, sameVersion, type VersionStatus } from "../deployment/deployment.ts";
import { RETENTION_MS } from "../limits.ts";
import type { TaskQueue, VersionId } from "../stored/values.ts";
import { laneOf } from "./lane.ts";
import type { QueueRouting } from "./routing.ts";
import { sameQueue } from "./task-queue.ts";

export type LaneStatus = VersionStatus | "DELETED";

export interface Lane {
  lane: string;
  version: VersionId | null;
  status: LaneStatus;
  /** The lane takes no new work, so any poller may route its unpinned tasks afresh and move them. */
  forward: boolean;
}

function unversionedStatus({ current, ramp }: QueueRouting): LaneStatus {
  if (current.version === null) return "CURRENT";
  return ramp?.target.version === null ? "RAMPING" : "INACTIVE";
}

function receivesWork({ current, ramp }: QueueRouting, version: VersionId | null): boolean {
  const percentage = ramp?.percentage ?? 0;
  if (percentage < 100 && sameVersion(current.version, version)) return true;
  return ramp !== null && percentage > 0 && sameVersion(ramp.target.version, version);
}

/** The lanes of one task queue: those of the given deployments, and the unversioned one. */
export function lanesOf(
  namespace: string,
  queue: TaskQueue,
  routing: QueueRouting,
  deployments: readonly Deployment[],
  now: number,
): Lane[] {
  const entry = (version: VersionId | null, status: LaneStatus): Lane => ({
    lane: laneOf(namespace, queue, version),
    version,
    status,
    forward: !receivesWork(routing, version),
  });
  const versioned = deployments.flatMap(({ name: deploymentName, versions, retiredLanes }) => {
    const statuses = new Map<string, LaneStatus>();
    for (const retired of retiredLanes) {
      const recent = now - retired.retiredAt < RETENTION_MS;
      if (recent && sameQueue(retired.queue, queue)) statuses.set(retired.buildId, "DELETED");
    }
    for (const version of versions.values())
      if (hasQueue(version, queue)) statuses.set(version.buildId, version.status);
    return [...statuses].map(([buildId, status]) => entry({ deploymentName, buildId }, status));
  });
  return [...versioned, entry(null, unversionedStatus(routing))];
}
