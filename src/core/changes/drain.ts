import { type Deployment, findVersion, takesNewWork, type Version } from "../deployment/deployment.ts";
import { drainingVersions, refilledVersions, reportBlockers } from "../deployment/drainage.ts";
import { serverAuthor } from "../deployment/history.ts";
import { isClear } from "../executions/pins.ts";
import type { CommandOf } from "./command.ts";
import type { Draft } from "./draft.ts";

function setDrainage(draft: Draft, version: Version, status: "DRAINING" | "DRAINED", why: string): void {
  const drainageChangedAt = status === version.status ? version.drainageChangedAt : draft.facts.now;
  draft.putVersion({ ...version, status, drainageChangedAt });
  draft.record(status, { buildId: version.buildId }, serverAuthor(why));
}

/** Whether shards may pin to a build, once a request for a permit has been decided. */
export function takesPins(deployment: Deployment, buildId: string): boolean {
  const status = findVersion(deployment, buildId)?.status;
  return status !== undefined && (takesNewWork(status) || status === "DRAINING");
}

/** Granting a permit records a change even if the version is draining already, to void the shards' earlier answers. */
export function permit(draft: Draft, { buildId, deliberate }: CommandOf<"permit">): void {
  const version = draft.state.versions.get(buildId);
  if (!version || takesNewWork(version.status) || (version.status === "DRAINED" && !deliberate)) return;
  setDrainage(draft, version, "DRAINING", "An execution was pinned to it.");
}

export function reopenRefilled(draft: Draft): void {
  for (const version of refilledVersions(draft.state, draft.view)) {
    if (!draft.isFull) setDrainage(draft, version, "DRAINING", "A poller reported a backlog.");
  }
}

export function markDrained(draft: Draft): void {
  const emptied = drainingVersions(draft.state).filter((version) => reportBlockers(version, draft.view).length === 0);
  const clearances = draft.facts.clearances(emptied);
  for (const version of emptied) {
    if (!draft.isFull && isClear(clearances.get(version.buildId), version))
      setDrainage(draft, version, "DRAINED", "No work is left.");
  }
}
