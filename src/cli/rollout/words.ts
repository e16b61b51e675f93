import type { WireRollout } from "../../client/index.ts";
import { percent } from "../../contract/wording.ts";
import { roughly, spellDuration } from "../../core/duration.ts";
import { isActive, type RolloutState } from "../../core/rollout/rollout.ts";
import type { GuardSettings, RolloutStep } from "../../core/stored/rollout.ts";
import { nameBuild, plural, quote } from "../../core/words.ts";

export const STATE_WORDS: Record<RolloutState, string> = {
  RUNNING: "is running",
  PAUSED: "is paused",
  COMPLETED: "was promoted",
  ROLLED_BACK: "was rolled back",
  ABORTED: "was aborted",
  SUPERSEDED: "was superseded",
};

export const nameRollout = (deployment: string, buildId: string): string =>
  `rollout of ${nameBuild(buildId)} of ${quote(deployment)}`;

export const tellSteps = (steps: readonly RolloutStep[]): string =>
  [
    ...steps.map(({ percentage, holdSeconds }) => `${percent(percentage)} for ${spellDuration(holdSeconds * 1000)}`),
    "then current",
  ].join(", ");

export const tellGuard = (guard: GuardSettings | false): string =>
  guard
    ? `false alarm rate ${guard.falseAlarmRate}, at least ${plural(guard.minTasks, "task")} a step, stuck after ${spellDuration(guard.stuckSeconds * 1000)}`
    : "off";

export const tellStep = ({ step, steps }: WireRollout): string =>
  `step ${step + 1} of ${steps.length} at ${percent(steps[step]?.percentage ?? 0)}`;

/** What the step still needs. */
export function tellNeeds({ stepSecondsLeft, waitingFor }: WireRollout): string[] {
  return [
    ...(stepSecondsLeft > 0 ? [`${roughly(Math.ceil(stepSecondsLeft) * 1000)} left`] : []),
    ...(waitingFor ? [`waiting for ${waitingFor}`] : []),
  ];
}

export function tellRollout(rollout: WireRollout): string {
  const { buildId, state, evidence, endTime } = rollout;
  const where = isActive(rollout) ? `: ${[tellStep(rollout), ...tellNeeds(rollout)].join(", ")}` : ` at ${endTime}`;
  return `The rollout of ${nameBuild(buildId)} ${STATE_WORDS[state]}${where}. ${evidence.message}`;
}
