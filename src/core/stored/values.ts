// This folder declares every shape that is stored. The rest of the code takes its types from here, and an import checks
// its records here. Data outlives a release, so no field is renamed or removed, and a new one must allow for
// its absence: `.optional()` inside JSON, and `.nullable().default(null)` where it is a column of D1.

import { z } from "zod";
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
import { BEHAVIORS, type Options, perOption } from "../options.ts";
import { QUEUE_TYPES } from "../routing/task-queue.ts";

/** Far enough below the last date that JavaScript can print for any duration to be added. */
const LAST_TIME = 1e14;

export const checkedText = (check: Check) =>
  z.string().superRefine((value, context) => {
    const message = check(value);
    if (message) context.addIssue({ code: "custom", message });
  });

export const text = checkedText((value) => textProblem(value, LIMITS.bodyBytes));
export const ascii = z.string().regex(/^[ -~]{0,200}$/);
export const namespace = checkedText(namespaceProblem);
export const deploymentName = checkedText(deploymentNameProblem);
export const buildId = checkedText(buildIdProblem);
/** `null` is the unversioned workers. */
export const build = buildId.nullable();
export const id = checkedText(idProblem);
export const count = z.number().min(0).refine(Number.isInteger, "must be a whole number");
/** A number that the server counts up, so its limit leaves room below 2^53. */
export const serial = z
  .int()
  .min(0)
  .max(2 ** 50);
/** Milliseconds since 1970. */
export const time = z.number().min(0).max(LAST_TIME);
export const seconds = z.number().min(0).max(1e10);
export const percentage = z.number().min(0).max(100);

export const options: z.ZodType<Options> = z.strictObject(
  perOption({
    flag: () => z.boolean().nullish(),
    name: () => id.nullish(),
    behavior: () => z.enum(BEHAVIORS).nullish(),
    seconds: () => seconds.nullish(),
  }),
);

/** Queues of one name and different types are routed separately. */
export const TaskQueue = z.object({ name: checkedText(taskQueueProblem), type: z.enum(QUEUE_TYPES) });
export type TaskQueue = z.infer<typeof TaskQueue>;

export const VersionId = z.object({ deploymentName, buildId });
export type VersionId = z.infer<typeof VersionId>;

/** Counts of finished tasks. */
export const Outcomes = z.object({ succeeded: count, failed: count });
export type Outcomes = z.infer<typeof Outcomes>;

export const Author = z.object({
  identity: text,
  note: text,
  /** The API key that was used. Unlike `identity`, a caller cannot choose it. */
  keyName: text,
});
export type Author = z.infer<typeof Author>;
