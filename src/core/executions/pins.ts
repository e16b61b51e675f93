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

/** Whether the shards hold a pin to a version. They were asked after the change numbered `changedBy`. */
export interface Clearance {
  changedBy: number;
  clear: boolean;
  open: number;
}

/** Granting a permit changes its version, so an answer from before the version's last change proves nothing. */
export const isClear = (clearance: Clearance | undefined, version: Version): boolean =>
  clearance === undefined || (clearance.clear && clearance.changedBy === version.changedBy);
