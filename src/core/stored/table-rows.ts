import { z } from "zod";
import { CHANGE_KINDS, type ChangeDetails } from "../deployment/history.ts";
import { ROLES } from "../roles.ts";
import { ROLLOUT_STATES } from "../rollout/rollout.ts";
import { EVENT_TYPES, urlProblem } from "../webhooks/webhook.ts";
import * as value from "./values.ts";

const { ascii, build, buildId, deploymentName, mark, namespace, options, queue, routing, serial, text, time } = value;

export const MOST_SHARDS = 64;

function isJson(json: string): boolean {
  try {
    JSON.parse(json);
    return true;
  } catch {
    return false;
  }
}

const texts = z.array(text);
const ofVersion = { namespace, deployment: deploymentName, buildId };

const snapshot = z.object({
  routing,
  manager: text.optional(),
  options: options.optional(),
  status: value.status.optional(),
});

const details = z
  .object({
    buildId,
    buildIds: texts,
    dependants: texts,
    queue,
    waived: texts,
    upserted: texts,
    removed: texts,
    keyId: text,
    rollout: z.object({ id: serial, buildId, state: z.enum(ROLLOUT_STATES) }),
    evidence: value.evidence,
  })
  .partial() satisfies z.ZodType<ChangeDetails>;

const deployment = z
  .object({
    namespace,
    name: deploymentName,
    lastChange: serial,
    stamp: ascii.min(1),
    created: mark.nullable(),
    routing,
    currentChanged: mark.nullable(),
    rampChanged: mark.nullable(),
    rampBuildChangedAt: time.nullable(),
    conflictToken: ascii,
    manager: text,
    lastModifier: text,
    options,
    rollback: mark.extend({ revision: serial, identity: text, held: z.array(build) }).nullable(),
    deferred: value.deferred.nullable(),
    cascade: z
      .object({ owners: z.array(deploymentName), members: z.array(deploymentName), author: value.author })
      .nullable(),
    rollout: value.rollout.nullable(),
    currentOrder: serial,
    rampOrder: serial,
    latestBuildId: build,
    queues: z.array(queue.extend({ inCurrent: z.boolean(), inRamping: z.boolean() })),
  })
  .refine(
    (row) => [row.created, row.currentChanged, row.rampChanged].every((one) => (one?.change ?? 0) <= row.lastChange),
    "names a change that comes after its lastChange",
  );

const webhook = z
  .object({
    id: ascii.min(1),
    url: text,
    namespace: namespace.nullable(),
    events: z.array(z.enum(EVENT_TYPES)),
    note: text,
    secret: z.string().regex(/^(whsec_([A-Za-z0-9+/]{4})+([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)?$/),
    afterSequence: serial,
    createdAt: time,
    deletedAt: time.nullable(),
  })
  .refine((row) => row.deletedAt !== null || (row.secret !== "" && !urlProblem(row.url)), "needs a URL and a secret");

/** The records that are rows of D1. */
export const TABLE_ROWS = {
  namespace: z.object({ name: namespace, options, shardCount: z.int().min(1).max(MOST_SHARDS).nullable() }),
  deployment,
  version: z.object({
    ...ofVersion,
    status: value.status,
    createdBy: serial,
    changedBy: serial,
    createdAt: time,
    activeSince: time.nullable(),
    routingChangedAt: time.nullable(),
    firstActivatedAt: time.nullable(),
    lastCurrentAt: time.nullable(),
    drainageChangedAt: time.nullable(),
    lastModifier: text,
    options,
    metadata: z.array(z.tuple([text, text.refine(isJson, "must be JSON text")])).nullable(),
  }),
  queue: z.object({ id: serial.min(1), ...ofVersion, ...queue.shape, addedAt: time, removedAt: time.nullable() }),
  key: z.object({
    id: ascii.min(1),
    name: text,
    role: z.enum(ROLES),
    namespace: namespace.nullable(),
    tokenHash: ascii.min(1),
    createdAt: time,
  }),
  change: z.object({
    sequence: serial.min(1),
    stamp: ascii.min(1),
    namespace: namespace.or(z.literal("")),
    deployment: deploymentName.or(z.literal("")),
    number: serial.min(1),
    time,
    ...value.author.shape,
    kind: z.enum(CHANGE_KINDS),
    revision: serial.nullable(),
    before: snapshot,
    after: snapshot,
    details,
  }),
  webhook,
};

export type TableKind = keyof typeof TABLE_ROWS;
