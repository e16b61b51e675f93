import type { Version } from "../deployment/deployment.ts";
import type { TaskQueue } from "../stored/values.ts";
import { versionOfKey } from "./execution.ts";

/** How many open executions of one queue are pinned to one version. */
export interface PinCount {
  pin: string;
  queue: TaskQueue;
  open: number;
}

export interface PinFilter {
  deploymentName?: string;
  buildId?: string;
}

export function matchesPin(filter: PinFilter, pin: string): boolean {
  const { deploymentName, buildId } = versionOfKey(pin);
  return (filter.deploymentName ?? deploymentName) === deploymentName && (filter.buildId ?? buildId) === buildId;
}

export const totalPins = (counts: readonly { open: number }[]): number =>
  counts.reduce((sum, { open }) => sum + open, 0);

/** What the shards said of a version, when asked after the change numbered `changedBy`. */
export interface Clearance {
  changedBy: number;
  clear: boolean;
  open: number;
}

/** By build id. `null` says that the namespace has never had an execution, so there is nobody to ask. */
export type Clearances = ReadonlyMap<string, Clearance> | null;

/** Thrown by a rule that cannot decide until every shard has been asked about these versions. */
export class ShardsUnasked {
  readonly versions: readonly Version[];

  constructor(versions: readonly Version[]) {
    this.versions = versions;
  }
}

export function requireAsked(clearances: Clearances, versions: readonly Version[]): void {
  const unasked = versions.filter(({ buildId }) => clearances !== null && !clearances.has(buildId));
  if (unasked.length > 0) throw new ShardsUnasked(unasked);
}

/** A permit changes its version, so an answer from before the last change proves nothing. */
export function isClear(clearances: Clearances, version: Version): boolean {
  requireAsked(clearances, [version]);
  const clearance = clearances?.get(version.buildId);
  return clearance === undefined || (clearance.clear && clearance.changedBy === version.changedBy);
}
