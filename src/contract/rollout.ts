import { z } from "zod";
import type { RolloutProgress } from "../core/rollout/progress.ts";
import { DEFAULT_GUARD, ROLLOUT_STATES, stepOf, stepsProblem } from "../core/rollout/rollout.ts";
import type { GuardSettings } from "../core/stored/rollout.ts";
import { Time } from "./common.ts";
import { between, percentage, wholeBetween } from "./fields.ts";
import { DryRunAnswer, WireEvidence } from "./history.ts";
import { message } from "./message.ts";
import { optionalTime, spellTime } from "./spellings.ts";

const THIRTY_DAYS = 30 * 24 * 60 * 60;

export const holdSeconds = between(0, THIRTY_DAYS);

export const stepsField = z.array(message({ percentage, holdSeconds })).superRefine((steps, context) => {
  const problem = stepsProblem(steps);
  if (problem) context.addIssue({ code: "custom", message: problem });
});

export const GUARD_VALUES = {
  falseAlarmRate: between(1e-9, 0.5).optional(),
  minTasks: wholeBetween(0, 1e9).optional(),
  stuckSeconds: between(1, THIRTY_DAYS).optional(),
};

/** `false` switches the guard off. */
export const guardField = z
  .preprocess((value) => (value === true ? {} : value === false ? undefined : value), message(GUARD_VALUES).optional())
  .transform((sent): GuardSettings | false => (sent ? { ...DEFAULT_GUARD, ...sent } : false))
  .meta({ type: ["object", "boolean"] });

export const WireRollout = z.object({
  id: z.int().meta({ description: "The number of the change that began it." }),
  state: z.enum(ROLLOUT_STATES),
  buildId: z.string(),
  baselineBuildId: z.string().nullable(),
  step: z.int().meta({ description: "An index into steps." }),
  steps: z.array(z.object({ percentage: z.number(), holdSeconds: z.number() })),
  salt: z.string(),
  guard: z.union([
    z.object({ falseAlarmRate: z.number(), minTasks: z.number(), stuckSeconds: z.number() }),
    z.literal(false),
  ]),
  identity: z.string(),
  startTime: Time,
  endTime: Time.optional(),
  stepSecondsLeft: z.number(),
  stepTasks: z.number().meta({ description: "The canary's outcomes in this step." }),
  waitingFor: z.string().optional().meta({ description: "What, beside time, keeps the step from ending." }),
  evidence: WireEvidence,
});
export type WireRollout = z.infer<typeof WireRollout>;

export const RolloutAnswer = DryRunAnswer.extend({
  rollout: WireRollout.nullable().meta({ description: "The latest one, or null if there never was one." }),
  changed: z.boolean().optional(),
});
export type RolloutAnswer = z.infer<typeof RolloutAnswer>;

export function spellRollout(progress: RolloutProgress | undefined): WireRollout | null {
  if (!progress) return null;
  const { rollout, stepMsLeft, stepTasks, waitingFor, evidence } = progress;
  const { id, state, buildId, baseline, steps, salt, guard, author, startedAt, ended } = rollout;
  return {
    id,
    state,
    buildId,
    baselineBuildId: baseline,
    step: stepOf(rollout),
    steps,
    salt,
    guard: guard ?? false,
    identity: author.identity,
    startTime: spellTime(startedAt),
    endTime: optionalTime(ended?.at),
    stepSecondsLeft: stepMsLeft / 1000,
    stepTasks,
    waitingFor,
    evidence,
  };
}
