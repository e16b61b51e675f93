import type { Tally } from "../stored/rollout.ts";
import type { Outcomes } from "../stored/values.ts";

/**
 * The worse builds that are looked for: ones that fail so many times as often. None is close to 1, so that reports
 * which arrive a little out of step never add up to an alarm.
 */
const RISK_RATIOS = [2.5, 5, 10, 25, 100];
/** The weight on a build that was bad from the first step. The rest is shared by those that turn bad at a later one. */
const FROM_THE_START = 0.8;
/** Keeps the ratio a number that JSON can hold. */
const GREATEST = 1e300;

/** A step's first reports may include tasks from up to this long before it began. */
const REPORT_LAG_MS = 10_000;

export interface StepTally extends Tally {
  percentage: number;
  /** How long the step has lasted. */
  ms: number;
}

export const tasksOf = ({ succeeded, failed }: Outcomes): number => succeeded + failed;

export const plus = (a: Outcomes, b: Outcomes): Outcomes => ({
  succeeded: a.succeeded + b.succeeded,
  failed: a.failed + b.failed,
});

/** Totals fall only when stored reports are lost, which must not make a count negative. */
export const minus = (a: Outcomes, b: Outcomes): Outcomes => ({
  succeeded: Math.max(0, a.succeeded - b.succeeded),
  failed: Math.max(0, a.failed - b.failed),
});

/**
 * A step's first reports include tasks from before it, when the canary had less. That understates its share of an outage
 * early in the step, so the share is raised as far as those tasks could explain, up to the step's percentage.
 */
function shareIn({ canary, baseline, percentage, ms }: StepTally): number {
  const reported = tasksOf(canary) / (tasksOf(canary) + tasksOf(baseline));
  if (percentage === 100) return reported;
  const unmixed = ms > REPORT_LAG_MS ? (reported * ms) / (ms - REPORT_LAG_MS) : 1;
  return Math.max(reported, Math.min(unmixed, percentage / 100));
}

/**
 * If the builds are equal, each failure is the canary's with a chance equal to its share of the tasks, whatever the
 * failure rate is and however it moves. So an outage that hits both is no evidence.
 */
function logRatio(step: StepTally, riskRatio: number): number {
  const { canary, baseline } = step;
  if (tasksOf(canary) === 0) return 0;
  const share = shareIn(step);
  return (
    canary.failed * Math.log(riskRatio) - (canary.failed + baseline.failed) * Math.log(1 + share * (riskRatio - 1))
  );
}

/** A step in which the current build reported nothing, such as one at 100%, is counted with the step before. */
function comparable(steps: readonly StepTally[]): StepTally[] {
  const joined: StepTally[] = [];
  for (const step of steps) {
    const last = tasksOf(step.baseline) === 0 ? joined.pop() : undefined;
    joined.push(last ? { ...last, canary: plus(last.canary, step.canary) } : step);
  }
  return joined;
}

/**
 * The canary may report a shared outage just after a step began, and the current build just before. So a step that is
 * judged without those before it is excused as many failures as the last one had room for, within two deviations.
 */
function excused(step: StepTally, { canary, baseline }: Tally): StepTally {
  const due = (baseline.failed * tasksOf(canary)) / Math.max(1, tasksOf(baseline));
  const room = Math.min(step.canary.failed, Math.max(0, due + 2 * Math.sqrt(due) - canary.failed));
  return { ...step, canary: { succeeded: step.canary.succeeded + room, failed: step.canary.failed - room } };
}

/**
 * A mixture likelihood ratio. For equal builds its expectation stays at most 1, so by Ville's inequality the chance that
 * it ever reaches 1/α is at most α, however often it is looked at. Steps are weighed apart, as their shares differ.
 */
export function likelihoodRatio(steps: readonly StepTally[], plannedSteps: number): number {
  const tallies = comparable(steps);
  const later = plannedSteps > 1 ? (1 - FROM_THE_START) / (plannedSteps - 1) : 0;
  let mixture = 0;
  for (const riskRatio of RISK_RATIOS) {
    let afterwards = 0;
    for (const [at, tally] of [...tallies.entries()].reverse()) {
      const before = tallies[at - 1];
      const sinceThen = afterwards + logRatio(before ? excused(tally, before) : tally, riskRatio);
      afterwards += logRatio(tally, riskRatio);
      const weight = at === 0 ? 1 - later * (plannedSteps - 1) : later;
      mixture += (weight * Math.exp(sinceThen)) / RISK_RATIOS.length;
    }
  }
  return Math.min(mixture, GREATEST);
}
