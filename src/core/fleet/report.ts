import { type Deployment, findVersion, hasQueue } from "../deployment/deployment.ts";
import { LIMITS, RETENTION_MS } from "../limits.ts";
import { Refusal } from "../refusal.ts";
import type { Backlog, LaneReport, Poller, QueueActivity } from "../stored/fleet.ts";
import type { Outcomes, TaskQueue } from "../stored/values.ts";
import { type FleetView, laneKey, NO_OUTCOMES, pollerKey, totalOf } from "./fleet.ts";

/** What a poll or a leave says. */
export interface Report {
  identity: string;
  queue: TaskQueue;
  buildId: string | null;
  leaving: boolean;
  backlogs?: [buildId: string | null, backlog: Backlog][];
  outcomes?: Outcomes;
}

/** `news` is false if only a timestamp changed, and then the value need not be stored. */
export interface Updated<T> {
  value: T;
  news: boolean;
}

export interface FleetUpdate {
  poller: Updated<Poller>;
  lanes: Updated<LaneReport>[];
  activity?: QueueActivity;
  /** Whether it brought new outcomes. */
  worked: boolean;
}

/** A poller's longest gap is forgotten slowly: one short gap may only mean that a change ended its long poll. */
const GAP_DECAY = 0.9;

const differs = (a: unknown, b: unknown): boolean => JSON.stringify(a) !== JSON.stringify(b);

const reportedValues = ({ left, reportsBacklogs, backlogs, outcomes }: Poller) => [
  left,
  reportsBacklogs,
  backlogs,
  outcomes,
];

function nextPoller(known: Poller | undefined, report: Report, counts: Poller["backlogs"], view: FleetView): Poller {
  const backlogs = new Map(known && view.isLive(known) ? known.backlogs : []);
  for (const [buildId, backlog] of counts) {
    if (totalOf(backlog) > 0) backlogs.set(buildId, backlog);
    else backlogs.delete(buildId);
  }
  const [before, sent] = [known?.outcomes ?? NO_OUTCOMES, report.outcomes ?? NO_OUTCOMES];
  return {
    identity: report.identity,
    queue: report.queue,
    buildId: report.buildId,
    firstSeenAt: known?.firstSeenAt ?? view.now,
    seenAt: view.now,
    gapMs: known ? Math.max(view.now - known.seenAt, (known.gapMs ?? 0) * GAP_DECAY) : 0,
    left: report.leaving,
    reportsBacklogs: counts.length > 0 || (known?.reportsBacklogs ?? false),
    backlogs: [...backlogs],
    // Totals only rise, so a repeated or late report adds nothing.
    outcomes: { succeeded: Math.max(before.succeeded, sent.succeeded), failed: Math.max(before.failed, sent.failed) },
  };
}

/** Works out what one report changes in a fleet. `deployment` is undefined while it cannot be read. */
export function fleetUpdateOf(view: FleetView, deployment: Deployment | undefined, report: Report): FleetUpdate {
  const { fleet, now } = view;
  const { queue } = report;
  const laneExists = (buildId: string | null): boolean =>
    fleet.lanes.has(laneKey(queue, buildId)) ||
    !deployment ||
    (buildId === null
      ? [...deployment.versions.values()].some((version) => hasQueue(version, queue))
      : hasQueue(findVersion(deployment, buildId), queue));
  const laneBefore = (buildId: string | null): LaneReport =>
    fleet.lanes.get(laneKey(queue, buildId)) ?? { queue, buildId, backlog: null, reportedAt: 0, outcomes: NO_OUTCOMES };

  const counts = (report.backlogs ?? []).filter(([buildId]) => laneExists(buildId));
  const known = fleet.pollers.get(pollerKey(report));
  const poller = nextPoller(known, report, counts, view);

  const lanes = new Map<string | null, Updated<LaneReport>>();
  for (const [buildId, backlog] of counts) {
    const before = laneBefore(buildId);
    const version = deployment && findVersion(deployment, buildId);
    const movedOnAt = version?.status === "DRAINING" ? view.movedOnAt(version) : 0;
    const decides = before.reportedAt < movedOnAt && now >= movedOnAt;
    const busySince = backlog.ready + backlog.running > 0 ? (before.busySince ?? now) : undefined;
    const news = decides || busySince !== before.busySince || differs(before.backlog, backlog);
    lanes.set(buildId, { value: { ...before, backlog, reportedAt: now, busySince }, news });
  }

  const succeeded = poller.outcomes.succeeded - (known?.outcomes.succeeded ?? 0);
  const failed = poller.outcomes.failed - (known?.outcomes.failed ?? 0);
  const worked = succeeded + failed > 0 && laneExists(report.buildId);
  if (worked) {
    const lane = lanes.get(report.buildId)?.value ?? laneBefore(report.buildId);
    const outcomes = { succeeded: lane.outcomes.succeeded + succeeded, failed: lane.outcomes.failed + failed };
    lanes.set(report.buildId, { value: { ...lane, outcomes, workedAt: now }, news: true });
  }

  const news = !known || differs(reportedValues(known), reportedValues(poller));
  const busyNow = worked || counts.some(([, backlog]) => totalOf(backlog) > 0);
  const busyAt = busyNow ? now : known?.backlogs.length ? known.seenAt : undefined;
  return {
    poller: { value: poller, news },
    lanes: [...lanes.values()],
    activity: news && busyAt !== undefined ? { queue, busyAt } : undefined,
    worked,
  };
}

/** The pollers to forget before a new one is taken in. Gone ones are kept a while, so that a late report counts once. */
export function pollersToForget(view: FleetView): Poller[] {
  const gone = [...view.fleet.pollers.values()].filter((poller) => !view.isLive(poller));
  const old = gone.filter((poller) => view.now - view.goneAt(poller) > RETENTION_MS);
  if (view.fleet.pollers.size - old.length < LIMITS.pollersPerDeployment) return old;
  if (gone.length > 0) return gone.sort((a, b) => a.seenAt - b.seenAt).slice(0, old.length + 1);
  throw new Refusal(
    "LIMIT_REACHED",
    `This deployment has ${LIMITS.pollersPerDeployment} live pollers, which is the limit. Keep one identity for the life of a process, and send leave when it stops.`,
  );
}

/** Whether a report shows tasks in the lane of a version that is drained. */
export const refillsDrained = (deployment: Deployment, { lanes }: FleetUpdate): boolean =>
  lanes.some(({ value }) => totalOf(value.backlog) > 0 && findVersion(deployment, value.buildId)?.status === "DRAINED");
