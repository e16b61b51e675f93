import { type FleetView, totalOf } from "../fleet/fleet.ts";
import { nameQueue } from "../routing/task-queue.ts";
import { plural } from "../words.ts";
import { type Deployment, takesNewWork, type Version } from "./deployment.ts";

export const BEING_CONFIRMED = "its drainage is being confirmed";

export function backlogBlockers(version: Version, view: FleetView): string[] {
  return view
    .lanesOf(version.buildId)
    .filter((lane) => totalOf(lane.backlog) > 0)
    .map((lane) => `it has a backlog of ${plural(totalOf(lane.backlog), "task")} on queue ${nameQueue(lane.queue)}`);
}

/** What keeps a draining version from being drained, as far as routing and pollers' reports go. */
export function reportBlockers(version: Version, view: FleetView): string[] {
  const movedOnAt = view.movedOnAt(version);
  const unconfirmed = view
    .lanesOf(version.buildId)
    .filter((lane) => lane.backlog !== null && totalOf(lane.backlog) === 0 && lane.reportedAt < movedOnAt)
    .map((lane) => `no poller has reported its backlog on queue ${nameQueue(lane.queue)} since routing moved on`);
  const waiting = view.now < movedOnAt ? ["routing moved on less than a second ago"] : unconfirmed;
  return [...backlogBlockers(version, view), ...waiting];
}

/** Why a version's workers cannot be switched off. None means that it is safe to stop. */
export function stopBlockers(version: Version, view: FleetView, openExecutions: number): string[] {
  const pins = openExecutions > 0 ? [`it has ${plural(openExecutions, "open execution")} pinned to it`] : [];
  if (takesNewWork(version.status)) {
    return [`it is the ${version.status.toLowerCase()} version`, ...pins, ...backlogBlockers(version, view)];
  }
  if (version.status !== "DRAINING") return [...pins, ...backlogBlockers(version, view)];
  const blockers = [...pins, ...reportBlockers(version, view)];
  return blockers.length > 0 ? blockers : [BEING_CONFIRMED];
}

export const refilledVersions = (deployment: Deployment, view: FleetView): Version[] =>
  [...deployment.versions.values()].filter(
    (version) => version.status === "DRAINED" && view.backlogOf(version.buildId) > 0,
  );

export const drainingVersions = (deployment: Deployment): Version[] =>
  [...deployment.versions.values()].filter((version) => version.status === "DRAINING");

/** The times at which a draining version may become drained with no new report: routing moves on, or a count lapses. */
export function drainageDeadlines(deployment: Deployment, view: FleetView): number[] {
  const draining = drainingVersions(deployment);
  const builds = new Set<string | null>(draining.map((version) => version.buildId));
  const counting = view.live.filter((poller) => poller.backlogs.some(([buildId]) => builds.has(buildId)));
  return [...draining.map((version) => view.movedOnAt(version)), ...counting.map((poller) => view.goneAt(poller))];
}
