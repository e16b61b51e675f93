import { z } from "zod";
import { ROLLOUT_STATES, stepsProblem } from "../rollout/rollout.ts";
import { Author, build, buildId, count, Outcomes, percentage, seconds, serial, text, time } from "./values.ts";

export const RolloutStep = z.object({ percentage, holdSeconds: seconds });
export type RolloutStep = z.infer<typeof RolloutStep>;

export const GuardSettings = z.object({
  falseAlarmRate: z.number().gt(0).max(1),
  minTasks: count,
  stuckSeconds: seconds,
});
export type GuardSettings = z.infer<typeof GuardSettings>;

export const RolloutRequest = z.object({
  buildId,
  steps: z.array(RolloutStep).refine((steps) => !stepsProblem(steps), "must be from 1 to 50 rising steps"),
  guard: GuardSettings.nullable(),
  /** Defaults to `deploymentName:buildId`. */
  salt: text.optional(),
});
export type RolloutRequest = z.infer<typeof RolloutRequest>;

/** The outcomes of the ramping build and of the current one, over one period. */
export const Tally = z.object({ canary: Outcomes, baseline: Outcomes });
export type Tally = z.infer<typeof Tally>;

/** Both builds' running totals at one time. */
export const Reading = Tally.extend({ at: time.optional() });
export type Reading = z.infer<typeof Reading>;

export const Evidence = Tally.extend({
  /** How much likelier these counts are from a worse build than from an equal one. */
  likelihoodRatio: z.number(),
  message: text,
});
export type Evidence = z.infer<typeof Evidence>;

export const Rollout = RolloutRequest.extend({
  /** The number of the change that began it. */
  id: serial,
  state: z.enum(ROLLOUT_STATES),
  salt: text,
  /** The build that was current when it began. */
  baseline: build,
  allowNoPollers: z.boolean(),
  author: Author,
  startedAt: time,
  /** The running totals as each step began, the present one last. */
  marks: z.array(Reading).min(1),
  /** Each pause moves it later, by the length of the pause. */
  stepStartedAt: time,
  pausedAt: time.nullable(),
  /** The canary's totals when the guard was alarmed. Set while the guard waits for the baseline to report that period. */
  suspicion: z.object({ at: time, canary: Outcomes }).nullable(),
  ended: z.object({ at: time, evidence: Evidence }).nullable(),
}).refine(({ marks, steps }) => marks.length <= steps.length, "is past its last step");
export type Rollout = z.infer<typeof Rollout>;
