import type { OptionsPatch } from "../options.ts";
import type { RolloutRequest } from "../rollout/rollout.ts";
import { promoted, type RampRequest, resolveRamp, type Split } from "../routing/split.ts";
import type { Author } from "./history.ts";

/** What a manifest asks of one deployment. An absent `current` or `ramp` is left alone. */
export interface DesiredState {
  current?: string | null;
  ramp?: RampRequest | null;
  /** With this, `ramp` is its first step. */
  rollout?: RolloutRequest;
  options: OptionsPatch;
  ignoreMissingTaskQueues: boolean;
}

/** A change that waits for its builds' pollers. The last one is kept after it ends, for those that wait on it. */
export interface Deferred {
  state: "PENDING" | "APPLIED" | "DROPPED";
  wanted: DesiredState;
  /** The deployment, its `deletedWith`, whose own deferred change must land first. */
  awaits: string | null;
  author: Author;
  createdAt: number;
  expiresAt: number;
}

export function desiredSplit(split: Split, { current = split.current, ramp }: DesiredState): Split {
  return ramp === undefined ? promoted(split, current) : { current, ramp: resolveRamp(split, ramp) };
}

export const pendingOf = ({ deferred }: { deferred: Deferred | null }): Deferred | undefined =>
  deferred?.state === "PENDING" ? deferred : undefined;
