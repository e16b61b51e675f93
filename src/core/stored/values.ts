import { z } from "zod";
import { type Routing, VERSION_STATUSES } from "../deployment/deployment.ts";
import type { Deferred } from "../deployment/desired-state.ts";
import type { Author } from "../deployment/history.ts";
import { LIMITS } from "../limits.ts";
import {
  buildIdProblem,
  type Check,
  deploymentNameProblem,
  idProblem,
  namespaceProblem,
  taskQueueProblem,
  textProblem,
} from "../names.ts";
import { BEHAVIORS, type Options } from "../options.ts";
import { type Evidence, ROLLOUT_STATES, type Rollout, stepsProblem } from "../rollout/rollout.ts";
import { QUEUE_TYPES } from "../routing/task-queue.ts";

/** Far enough below the last date that JavaScript can print for any duration to be added. */
const LAST_TIME = 1e14;

export const checked = (check: Check) =>
  z.string().superRefine((value, context) => {
    const message = check(value);
    if (message) context.addIssue({ code: "custom", message });
  });

export const text = checked((value) => textProblem(value, LIMITS.bodyBytes));
export const ascii = z.string().regex(/^[ -~]{0,200}$/);
export const namespace = checked(namespaceProblem);
export const deploymentName = checked(deploymentNameProblem);
export const buildId = checked(buildIdProblem);
export const id = checked(idProblem);
export const build = buildId.nullable();
export const count = z.number().min(0).refine(Number.isInteger, "must be a whole number");
/** It leaves room to count on from. */
export const serial = z
  .int()
  .min(0)
  .max(2 ** 50);
export const time = z.number().min(0).max(LAST_TIME);
export const status = z.enum(VERSION_STATUSES);
export const behavior = z.enum(BEHAVIORS);
export const queue = z.object({ name: checked(taskQueueProblem), type: z.enum(QUEUE_TYPES) });
export const mark = z.object({ change: serial.min(1), time });
export const outcomes = z.object({ succeeded: count, failed: count });
export const author = z.object({ identity: text, note: text, keyName: text }) satisfies z.ZodType<Author>;

const percentage = z.number().min(0).max(100);
const seconds = z.number().min(0).max(1e10);

export const options = z.strictObject({
  protect: z.boolean().nullish(),
  deletedWith: id.nullish(),
  defaultBehavior: behavior.nullish(),
  executionTtlSeconds: seconds.nullish(),
  pollerTtlSeconds: seconds.nullish(),
  idleQueueSeconds: seconds.nullish(),
  keepDrainedSeconds: seconds.nullish(),
}) satisfies z.ZodType<Options>;

export const routing = z.object({
  current: build,
  ramp: z.object({ buildId: build, percentage, salt: text }).nullable(),
  revision: serial,
}) satisfies z.ZodType<Routing>;

const tally = z.object({ canary: outcomes, baseline: outcomes });

export const evidence = tally.extend({ likelihoodRatio: z.number(), message: text }) satisfies z.ZodType<Evidence>;

const rolloutRequest = z.object({
  buildId,
  steps: z
    .array(z.object({ percentage, holdSeconds: seconds }))
    .refine((steps) => !stepsProblem(steps), "must be from 1 to 50 rising steps"),
  guard: z.object({ falseAlarmRate: z.number().gt(0).max(1), minTasks: count, stuckSeconds: seconds }).nullable(),
  salt: text.optional(),
});

export const rollout = z
  .object({
    ...rolloutRequest.shape,
    id: serial,
    state: z.enum(ROLLOUT_STATES),
    salt: text,
    baseline: build,
    allowNoPollers: z.boolean(),
    author,
    startedAt: time,
    marks: z.array(tally.extend({ at: time.optional() })).min(1),
    stepStartedAt: time,
    pausedAt: time.nullable(),
    suspicion: z.object({ at: time, canary: outcomes }).nullable(),
    ended: z.object({ at: time, evidence }).nullable(),
  })
  .refine(({ marks, steps }) => marks.length <= steps.length, "is past its last step") satisfies z.ZodType<Rollout>;

export const deferred = z.object({
  state: z.enum(["PENDING", "APPLIED", "DROPPED"]),
  wanted: z.object({
    current: build.optional(),
    ramp: z.object({ buildId: build, percentage, salt: text.optional() }).nullish(),
    rollout: rolloutRequest.optional(),
    options: z.object({ set: options, unset: z.array(options.keyof()) }),
    ignoreMissingTaskQueues: z.boolean(),
  }),
  awaits: deploymentName.nullable(),
  author,
  createdAt: time,
  expiresAt: time,
}) satisfies z.ZodType<Deferred>;
