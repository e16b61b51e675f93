import { type Options, optionLevels, type ResolvedOptions, resolveOptions } from "../options.ts";
import { Refusal } from "../refusal.ts";
import type { Rollout } from "../rollout/rollout.ts";
import { sameQueue, type TaskQueue } from "../routing/task-queue.ts";
import { quote } from "../words.ts";
import type { Cascade } from "./dependants.ts";
import type { Deferred } from "./desired-state.ts";

/** Wherever a version or a build id may be `null`, that means the unversioned workers. */
export interface VersionId {
  deploymentName: string;
  buildId: string;
}

export interface DeploymentAddress {
  namespace: string;
  deploymentName: string;
}

export const VERSION_STATUSES = ["CREATED", "INACTIVE", "CURRENT", "RAMPING", "DRAINING", "DRAINED"] as const;
export type VersionStatus = (typeof VERSION_STATUSES)[number];

export interface VersionSummary {
  buildId: string;
  status: VersionStatus;
  /** The number of the change that created it, which orders versions where clocks cannot. */
  createdBy: number;
  /** The number of the last change that touched it. */
  changedBy: number;
  createdAt: number;
  /** When it took its present role of current or ramping. */
  activeSince: number | null;
  routingChangedAt: number | null;
  firstActivatedAt: number | null;
  lastCurrentAt: number | null;
  drainageChangedAt: number | null;
  lastModifier: string;
  options: Options;
}

export interface Version extends VersionSummary {
  queues: readonly TaskQueue[];
}

export interface Ramp {
  buildId: string | null;
  percentage: number;
  salt: string;
}

export interface Routing {
  current: string | null;
  ramp: Ramp | null;
  revision: number;
}

/** A change, by its number and time. */
export interface ChangeRef {
  change: number;
  time: number;
}

/** The lane of a deleted version. Tasks may still wait there, so pollers hear of it for a while. */
export interface RetiredLane {
  buildId: string;
  queue: TaskQueue;
  retiredAt: number;
}

/** The latest rollback. */
export interface Rollback extends ChangeRef {
  revision: number;
  identity: string;
  /** The builds that a manifest may not bring back. */
  held: (string | null)[];
}

export interface DeploymentHead {
  name: string;
  /** Outlives a delete, so that no number is used twice. */
  lastChange: number;
  /** `null` while the deployment does not exist. */
  created: ChangeRef | null;
  routing: Routing;
  currentChanged: ChangeRef | null;
  rampChanged: ChangeRef | null;
  rampBuildChangedAt: number | null;
  conflictToken: string;
  manager: string;
  lastModifier: string;
  options: Options;
  rollback: Rollback | null;
  deferred: Deferred | null;
  /** The latest one. */
  rollout: Rollout | null;
  /** Set from its delete until its dependants are gone too. */
  cascade: Cascade | null;
}

export interface Deployment extends DeploymentHead {
  /** Oldest first. */
  versions: ReadonlyMap<string, Version>;
  retiredLanes: readonly RetiredLane[];
}

export function absentDeployment(name: string, lastChange = 0): Deployment {
  return {
    name,
    lastChange,
    created: null,
    routing: { current: null, ramp: null, revision: 0 },
    currentChanged: null,
    rampChanged: null,
    rampBuildChangedAt: null,
    conflictToken: "",
    manager: "",
    lastModifier: "",
    options: {},
    rollback: null,
    deferred: null,
    rollout: null,
    cascade: null,
    versions: new Map(),
    retiredLanes: [],
  };
}

export const versionId = (deploymentName: string, buildId: string | null): VersionId | null =>
  buildId === null ? null : { deploymentName, buildId };

export const sameVersion = (a: VersionId | null, b: VersionId | null): boolean =>
  a?.deploymentName === b?.deploymentName && a?.buildId === b?.buildId;

export const findVersion = (deployment: Deployment, buildId: string | null | undefined): Version | undefined =>
  typeof buildId === "string" ? deployment.versions.get(buildId) : undefined;

export const takesNewWork = (status: string): boolean => status === "CURRENT" || status === "RAMPING";

/** A build's percentage of new work. */
export function shareOf({ current, ramp }: Pick<Routing, "current" | "ramp">, buildId: string | null): number {
  if (ramp && ramp.buildId === buildId) return ramp.percentage;
  return current === buildId ? Number((100 - (ramp?.percentage ?? 0)).toFixed(6)) : 0;
}

export const hasQueue = (version: Version | undefined, queue: TaskQueue): boolean =>
  version?.queues.some((own) => sameQueue(own, queue)) ?? false;

export function requireDeployment(deployment: DeploymentHead): ChangeRef {
  if (deployment.created) return deployment.created;
  throw new Refusal(
    "DEPLOYMENT_NOT_FOUND",
    `There is no deployment ${quote(deployment.name)} in this namespace. Check the name, or start a worker: its first poll creates it.`,
  );
}

export function requireVersion(deployment: Deployment, buildId: string): Version {
  requireDeployment(deployment);
  const version = deployment.versions.get(buildId);
  if (version) return version;
  throw new Refusal(
    "VERSION_NOT_FOUND",
    `Deployment ${quote(deployment.name)} has no build ${quote(buildId)}. Check the id, or start a worker of that build: its first poll registers it.`,
  );
}

/** The options in force for a build, or for the deployment itself if it is `null`. */
export const optionsOf = (
  namespace: Options,
  deployment: Deployment | undefined,
  buildId: string | null,
): ResolvedOptions =>
  resolveOptions(optionLevels(namespace, deployment?.options, deployment && findVersion(deployment, buildId)?.options));
