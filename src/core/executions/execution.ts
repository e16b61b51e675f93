import type { VersionId } from "../deployment/deployment.ts";
import type { Behavior, Options } from "../options.ts";
import type { TaskQueue } from "../routing/task-queue.ts";

export type Override =
  { kind: "pinned"; version: VersionId } | { kind: "oneTime"; version: VersionId } | { kind: "autoUpgrade" };

/** A pinned override with no version means the one that the execution is pinned to. */
export type OverrideRequest = Override | { kind: "pinned"; version: null };

export const EXECUTION_STATUSES = ["OPEN", "CLOSED", "EXPIRED"] as const;
export type ExecutionStatus = (typeof EXECUTION_STATUSES)[number];

/** What Temporal calls versioning info. */
export interface Versioning {
  /** As last declared by a worker, or inherited. */
  behavior: Behavior | null;
  /** The version that last completed a task. */
  version: VersionId | null;
  /** A task has been handed to another version, and is not completed yet. */
  transition: { version: VersionId | null } | null;
  revision: number;
  override: Override | null;
  /** This run was continued with a request to upgrade. */
  upgraded: boolean;
}

/** Binds a dependant to its owner's next close. A number that is never reused stands in for comparing shards' clocks. */
export interface Tie {
  owner: string;
  watch: number;
}

export interface Execution {
  id: string;
  queue: TaskQueue;
  status: ExecutionStatus;
  parentId: string | null;
  /** `null` until it has had anything to do with a version. */
  versioning: Versioning | null;
  /** Where its tasks were last sent, or must be sent now. */
  placed: VersionId | null;
  epoch: number;
  options: Options;
  /** Copied from its parent at the start. `null` for a root. */
  parentOptions: Options | null;
  tie?: Tie;
  startedAt: number;
  touchedAt: number;
  closedAt: number | null;
}

export const NO_VERSIONING: Versioning = {
  behavior: null,
  version: null,
  transition: null,
  revision: 0,
  override: null,
  upgraded: false,
};

export const versionKey = ({ deploymentName, buildId }: VersionId): string => `${deploymentName}:${buildId}`;

/** A deployment's name holds no colon. */
export function versionOfKey(key: string): VersionId {
  const at = key.indexOf(":");
  return { deploymentName: key.slice(0, at), buildId: key.slice(at + 1) };
}

/** The version that an execution is in effect pinned to, and so keeps from draining. */
export function pinOf(execution: Execution | undefined): VersionId | null {
  if (execution?.status !== "OPEN" || !execution.versioning) return null;
  const { override, behavior, version } = execution.versioning;
  if (override) return override.kind === "autoUpgrade" ? null : override.version;
  return behavior === "pinned" ? version : null;
}

export function effectiveBehavior(execution: Execution): Behavior | null {
  if (pinOf(execution)) return "pinned";
  return execution.versioning?.override ? "auto_upgrade" : (execution.versioning?.behavior ?? null);
}
