// One rollout through the real core, on simulated time. The tests and the benchmark share it.

import type { Command } from "../../src/core/changes/command.ts";
import { decide } from "../../src/core/changes/decide.ts";
import { nextReview, reviewDelay } from "../../src/core/changes/review.ts";
import { absentDeployment } from "../../src/core/deployment/deployment.ts";
import { serverAuthor } from "../../src/core/deployment/history.ts";
import { EMPTY_FLEET, FleetView, laneKey, outcomesOf, pollerKey } from "../../src/core/fleet/fleet.ts";
import { fleetUpdateOf } from "../../src/core/fleet/report.ts";
import { activeRollout, DEFAULT_GUARD } from "../../src/core/rollout/rollout.ts";
import type { LaneReport, Poller } from "../../src/core/stored/fleet.ts";
import type { RolloutStep } from "../../src/core/stored/rollout.ts";
import { LONE_DEPLOYMENT } from "./facts.ts";

export type Random = () => number;

export interface World {
  tasksPerSecond: number;
  steps: RolloutStep[];
  /** The chance that a task fails, so many seconds into the rollout. */
  failureRate(isCanary: boolean, seconds: number): number;
  pollers: { old: number; new: number };
  /** The share of reports that follow the last within a second, as when a change of routing ends a long poll. */
  earlyReports?: number;
}

export interface Ending {
  rolledBack: boolean;
  /** All that the canary ran, reported or not. */
  canaryTasks: number;
}

const REPORT_MS = 5000;
const QUEUE = { name: "q", type: "workflow" } as const;
const AUTHOR = serverAuthor("");

function seeded(seed: number): Random {
  let state = Math.imul(seed + 1, 0x85ebca6b);
  return () => {
    state = (state + 0x9e3779b9) | 0;
    const once = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
    const twice = Math.imul(once ^ (once >>> 15), 0x735a2d97);
    return ((twice ^ (twice >>> 15)) >>> 0) / 2 ** 32;
  };
}

/** With a `threshold`, the guard is off, and the rollout ends once the canary's reported failure rate passes that. */
function simulate(world: World, random: Random, threshold?: number): Ending {
  const fleet = { ...EMPTY_FLEET, pollers: new Map<string, Poller>(), lanes: new Map<string, LaneReport>() };
  const facts = { ...LONE_DEPLOYMENT, fleet };
  let state = absentDeployment("d");
  let now = 0;
  const view = (): FleetView => new FleetView(fleet, {}, state, now);
  const run = (command: Command): boolean => {
    const decision = decide(state, command, AUTHOR, { ...facts, now });
    state = decision.state;
    return decision.changes.length > 0;
  };

  const workersOf = (buildId: "old" | "new") =>
    Array.from({ length: world.pollers[buildId] }, (_, at) => ({
      identity: `${buildId}-${at}`,
      buildId,
      outcomes: { succeeded: 0, failed: 0 },
      dueAt: random() * REPORT_MS,
    }));
  const [olds, news] = [workersOf("old"), workersOf("new")];
  const workers = [...olds, ...news];
  const report = ({ identity, buildId, outcomes }: (typeof workers)[number]): number => {
    const update = fleetUpdateOf(view(), state, { identity, buildId, outcomes, queue: QUEUE, leaving: false });
    fleet.pollers.set(pollerKey(update.poller.value), update.poller.value);
    for (const { value } of update.lanes) fleet.lanes.set(laneKey(QUEUE, value.buildId), value);
    return now + (reviewDelay(state, update) ?? Number.POSITIVE_INFINITY);
  };

  for (const buildId of ["old", "new"]) run({ type: "register", buildId, queue: QUEUE });
  run({ type: "setCurrent", buildId: "old", guards: {} });
  for (const worker of workers) {
    now = worker.dueAt - REPORT_MS;
    report(worker);
  }
  now = 0;
  const guard = threshold === undefined ? DEFAULT_GUARD : null;
  run({ type: "startRollout", request: { buildId: "new", steps: world.steps, guard }, guards: {} });

  const taskGap = (): number => (-1000 * Math.log(1 - random())) / world.tasksPerSecond;
  let [taskAt, alarmAt, canaryTasks] = [taskGap(), 0, 0];
  while (activeRollout(state)) {
    const next = workers.reduce((first, worker) => (worker.dueAt < first.dueAt ? worker : first));
    now = Math.min(next.dueAt, alarmAt);
    for (; taskAt <= now; taskAt += taskGap()) {
      const isCanary = 100 * random() < (state.routing.ramp?.percentage ?? 0);
      const pool = isCanary ? news : olds;
      const worker = pool[Math.floor(random() * pool.length)];
      if (worker) worker.outcomes[random() < world.failureRate(isCanary, taskAt / 1000) ? "failed" : "succeeded"]++;
      if (isCanary) canaryTasks++;
    }
    if (now === alarmAt) {
      alarmAt = run({ type: "review" }) ? now : nextReview({}, state, view());
      continue;
    }
    alarmAt = Math.min(alarmAt, report(next));
    next.dueAt += random() < (world.earlyReports ?? 0) ? 1000 * random() : REPORT_MS * (0.8 + 0.4 * random());
    if (threshold === undefined) continue;
    const { succeeded, failed } = outcomesOf(view().lanesOf("new"));
    if (succeeded + failed >= DEFAULT_GUARD.minTasks && failed > threshold * (succeeded + failed))
      return { rolledBack: true, canaryTasks };
  }
  return { rolledBack: state.rollout?.state === "ROLLED_BACK", canaryTasks };
}

export interface Figures {
  rolledBackShare: number;
  /** A rollout that was not rolled back counts as infinitely many. */
  medianTasks: number;
}

export function measure(makeWorld: (random: Random) => World, runs: number, threshold?: number): Figures {
  const counts = Array.from({ length: runs }, (_, seed) => {
    const random = seeded(seed);
    const { rolledBack, canaryTasks } = simulate(makeWorld(random), random, threshold);
    return rolledBack ? canaryTasks : Number.POSITIVE_INFINITY;
  }).sort((a, b) => a - b);
  return {
    rolledBackShare: counts.filter(Number.isFinite).length / runs,
    medianTasks: counts[runs >> 1] ?? Number.NaN,
  };
}
