import type { Options } from "../options.ts";
import type { Evidence, Rollout } from "../rollout/rollout.ts";
import type { TaskQueue } from "../routing/task-queue.ts";
import type { Routing, VersionStatus } from "./deployment.ts";

export const CHANGE_KINDS = [
  "CREATE_DEPLOYMENT",
  "DELETE_DEPLOYMENT",
  "CREATE_VERSION",
  "DELETE_VERSION",
  "REGISTER_QUEUE",
  "SET_CURRENT",
  "SET_RAMP",
  "APPLY",
  "ROLLBACK",
  "ROLLOUT_START",
  "ROLLOUT_STEP",
  "ROLLOUT_PAUSE",
  "ROLLOUT_RESUME",
  "ROLLOUT_SUSPECT",
  "ROLLOUT_CLEAR",
  "ROLLOUT_COMPLETE",
  "ROLLOUT_SUPERSEDE",
  "DEFER",
  "DROP_DEFERRED",
  "FINISH_CASCADE",
  "SET_MANAGER",
  "UPDATE_METADATA",
  "SET_OPTIONS",
  "DRAINING",
  "DRAINED",
  "SET_SHARD_COUNT",
  "CREATE_KEY",
  "REVOKE_KEY",
] as const;
export type ChangeKind = (typeof CHANGE_KINDS)[number];

export interface Author {
  identity: string;
  note: string;
  /** The API key that was used. Unlike `identity`, a caller cannot choose it. */
  keyName: string;
}

export const serverAuthor = (note: string): Author => ({ identity: "rampline", note, keyName: "" });

/** One side of a change: routing, and whatever else the change touched. */
export interface Snapshot {
  routing: Routing;
  manager?: string;
  options?: Options;
  /** Of the build that the details name. */
  status?: VersionStatus;
}

export interface ChangeDetails {
  buildId?: string;
  /** Where one change deletes many builds. */
  buildIds?: string[];
  /** The deployments that a delete takes along, whole or in part. */
  dependants?: string[];
  queue?: TaskQueue;
  /** The request's flags that switched a guard off. */
  waived?: string[];
  upserted?: string[];
  removed?: string[];
  keyId?: string;
  /** The rollout that the change began, moved or ended, and its state afterwards. */
  rollout?: Pick<Rollout, "id" | "buildId" | "state">;
  evidence?: Evidence;
}

export interface Change extends Author {
  number: number;
  time: number;
  kind: ChangeKind;
  before: Snapshot;
  after: Snapshot;
  details: ChangeDetails;
}
