import type { GuardSettings, Rollout, RolloutStep } from "../stored/rollout.ts";

export const ROLLOUT_STATES = ["RUNNING", "PAUSED", "COMPLETED", "ROLLED_BACK", "ABORTED", "SUPERSEDED"] as const;
export type RolloutState = (typeof ROLLOUT_STATES)[number];

export const DEFAULT_GUARD: GuardSettings = { falseAlarmRate: 0.01, minTasks: 20, stuckSeconds: 300 };

export const MOST_STEPS = 50;

export const stepOf = ({ marks }: Rollout): number => marks.length - 1;

export const isActive = ({ state }: { state: RolloutState }): boolean => state === "RUNNING" || state === "PAUSED";

export const activeRollout = ({ rollout }: { rollout: Rollout | null }): Rollout | undefined =>
  rollout && isActive(rollout) ? rollout : undefined;

/** Says what is wrong with a list of steps, or returns `undefined`. */
export function stepsProblem(steps: readonly RolloutStep[]): string | undefined {
  if (steps.length === 0 || steps.length > MOST_STEPS) return `must hold from 1 to ${MOST_STEPS} steps`;
  if (steps.some(({ percentage }) => percentage <= 0)) return "must each have a percentage above 0";
  const falls = steps.some(({ percentage }, at) => percentage < (steps[at - 1]?.percentage ?? 0));
  return falls ? "must not lower the percentage; put them in rising order" : undefined;
}
