import { z } from "zod";
import { EXECUTION_STATUSES, type Execution } from "../executions/execution.ts";
import type { LaneReport, Poller, QueueActivity } from "../fleet/fleet.ts";
import { MOST_SHARDS } from "./table-rows.ts";
import * as value from "./values.ts";

const { build, buildId, count, deploymentName, id, namespace, options, outcomes, queue, serial, time } = value;

const backlog = z.object({ ready: count, running: count, delayed: count, blocked: count });
const version = z.object({ deploymentName, buildId });
const shard = serial.max(MOST_SHARDS - 1);
const inDeployment = z.object({ namespace, deploymentName });

const lane = z.object({
  queue,
  buildId: build,
  backlog: backlog.nullable(),
  reportedAt: time,
  outcomes,
  busySince: time.optional(),
  workedAt: time.optional(),
}) satisfies z.ZodType<LaneReport>;

const activity = z.object({ queue, busyAt: time }) satisfies z.ZodType<QueueActivity>;

const poller = z.object({
  identity: value.text,
  queue,
  buildId: build,
  firstSeenAt: time,
  seenAt: time,
  gapMs: z.number().optional(),
  left: z.boolean(),
  reportsBacklogs: z.boolean(),
  backlogs: z.array(z.tuple([build, backlog]).readonly()).readonly(),
  outcomes,
}) satisfies z.ZodType<Poller>;

const override = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("pinned"), version }),
  z.object({ kind: z.literal("oneTime"), version }),
  z.object({ kind: z.literal("autoUpgrade") }),
]);

const execution = z
  .object({
    id,
    queue,
    status: z.enum(EXECUTION_STATUSES),
    parentId: id.nullable(),
    versioning: z
      .object({
        behavior: value.behavior.nullable(),
        version: version.nullable(),
        transition: z.object({ version: version.nullable() }).nullable(),
        revision: count,
        override: override.nullable(),
        upgraded: z.boolean(),
      })
      .nullable(),
    placed: version.nullable(),
    epoch: serial,
    options,
    parentOptions: options.nullable(),
    tie: z.object({ owner: id, watch: serial }).optional(),
    startedAt: time.int(),
    touchedAt: time,
    closedAt: time.nullable(),
  })
  .refine(
    ({ status, closedAt }) => (status === "OPEN") === (closedAt === null),
    "must have a closedAt if, and only if, it is not open",
  ) satisfies z.ZodType<Execution>;

/** The records that a deployment's object holds. */
export const FLEET_ROWS = {
  lane: inDeployment.extend({ lane }),
  activity: inDeployment.extend({ activity }),
  poller: inDeployment.extend({ poller }),
};

/** The records that a shard holds. Counts of pins are worked out from the executions. */
export const SHARD_ROWS = {
  execution: z.object({ namespace, execution }),
  watcher: z.object({
    namespace,
    watcher: z.object({ watch: serial.min(1), owner: id, shard, ownerClosed: z.boolean(), dueAt: time.nullable() }),
  }),
  /** The last watcher's number that a shard gave out, which it must never give again. */
  shard: z.object({ namespace, shard, lastWatch: serial.min(1) }),
};
