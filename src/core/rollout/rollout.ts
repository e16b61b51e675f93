import type { Author } from "../deployment/history.ts";
import type { Outcomes } from "../fleet/fleet.ts";

export const ROLLOUT_STATES = ["RUNNING", "PAUSED", "COMPLETED", "ROLLED_BACK", "ABORTED", "SUPERSEDED"] as const;
export type RolloutState = (typeof ROLLOUT_STATES)[number];

export interface RolloutStep {
  percentage: number;
  holdSeconds: number;
}

export interface GuardSettings {
  falseAlarmRate: number;
  minTasks: number;
  stuckSeconds: number;
}

export const DEFAULT_GUARD: GuardSettings = { falseAlarmRate: 0.01, minTasks: 20, stuckSeconds: 300 };

export const MOST_STEPS = 50;

export interface RolloutRequest {
  buildId: string;
  steps: RolloutStep[];
  guard: GuardSettings | null;
  /** Defaults to `deploymentName:buildId`. */
  salt?: string;
}

/** The outcomes of the ramping build and of the current one, over one period. */
export interface Tally {
  canary: Outcomes;
  baseline: Outcomes;
}

/** The running totals at one time. */
export interface Reading extends Tally {
  at?: number;
}

export interface Evidence extends Tally {
  /** How much likelier these counts are from a worse build than from an equal one. */
  likelihoodRatio: number;
  message: string;
}

export interface Rollout extends RolloutRequest {
  /** The number of the change that began it. */
  id: number;
  state: RolloutState;
  salt: string;
  baseline: string | null;
  allowNoPollers: boolean;
  author: Author;
  startedAt: number;
  /** The running totals as each step began, the present one last. */
  marks: Reading[];
  /** Moved on by each pause. */
  stepStartedAt: number;
  pausedAt: number | null;
  /** The canary's totals when the guard was alarmed, while it waits to hear of the same period from the current build. */
  suspicion: { at: number; canary: Outcomes } | null;
  ended: { at: number; evidence: Evidence } | null;
}

export const stepOf = ({ marks }: Rollout): number => marks.length - 1;

export const activeRollout = ({ rollout }: { rollout: Rollout | null }): Rollout | undefined =>
  rollout?.state === "RUNNING" || rollout?.state === "PAUSED" ? rollout : undefined;

/** Says what is wrong with a list of steps, or returns `undefined`. */
export function stepsProblem(steps: readonly RolloutStep[]): string | undefined {
  if (steps.length === 0 || steps.length > MOST_STEPS) return `must hold from 1 to ${MOST_STEPS} steps`;
  if (steps.some(({ percentage }) => percentage <= 0)) return "must each have a percentage above 0";
  const falls = steps.some(({ percentage }, at) => percentage < (steps[at - 1]?.percentage ?? 0));
  return falls ? "must not lower the percentage; put them in rising order" : undefined;
}
