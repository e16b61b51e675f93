import type { VersionId } from "../deployment/deployment.ts";
import type { Behavior, Options } from "../options.ts";
import { type Outcome, unwrap } from "../refusal.ts";
import type { TaskQueue } from "../routing/task-queue.ts";
import { executionOptions, serves, type World } from "./config.ts";
import {
  type Execution,
  effectiveBehavior,
  NO_VERSIONING,
  type OverrideRequest,
  pinOf,
  type Tie,
  type Versioning,
} from "./execution.ts";
import { completeTask, handOut, type Placement, placedOn, placementOf, setOverride, withVersioning } from "./tasks.ts";

export interface StartRequest {
  queue: TaskQueue;
  behavior?: Behavior;
  override?: OverrideRequest;
  options: Options;
  useExisting: boolean;
  parentId?: string;
  /** The parent as its own shard had it a moment ago, if it was open. */
  parent?: Execution;
  /** A refusal here counts only if the start takes place, so that a repeat still gets its first answer. */
  tie?: Outcome<Tie>;
}

export interface ContinueRequest {
  queue?: TaskQueue;
  behavior?: Behavior;
  upgrade: boolean;
}

export interface Begun {
  execution: Execution;
  placement: Placement;
}

/** What a child or a continued run takes over from the execution before it. */
function inherit(world: World, source: Execution, queue: TaskQueue, upgrade: boolean): Versioning | null {
  const { version, revision, override } = source.versioning ?? NO_VERSIONING;
  const canPin = (to: VersionId): boolean => serves(world, to, queue) && !world.isClosedToPins(to);
  if (override?.kind === "oneTime") {
    // Passed on as it is, or a detour of one task would become a pin for good.
    const declared = inherit(world, withVersioning(source, { override: null }), queue, upgrade);
    return canPin(override.version) ? { ...(declared ?? NO_VERSIONING), override } : declared;
  }
  const pinnedOverride = override?.kind === "pinned" ? override : null;
  const pin = pinOf(source);
  if (pin && (pinnedOverride || !upgrade)) {
    return canPin(pin) ? { ...NO_VERSIONING, behavior: "pinned", version: pin, override: pinnedOverride } : null;
  }
  if (!version || !effectiveBehavior(source) || !serves(world, version, queue)) return null;
  return { ...NO_VERSIONING, behavior: "auto_upgrade", version, revision, upgraded: upgrade };
}

/** Places a run's first task. With a behaviour, that task counts as completed, so one call pins it. */
function begin(world: World, run: Execution, declared: Behavior | undefined): Begun {
  const placement = placementOf(world, run, run.queue);
  const placed = placedOn(run, placement.target.version);
  const behavior = declared ?? executionOptions(world, placed).defaultBehavior.value;
  if (!behavior) return { execution: placed, placement };
  return { execution: completeTask(handOut(placed, placement.target), placed.placed, behavior), placement };
}

export function start(world: World, id: string, request: StartRequest): Begun {
  const { queue, parent, override } = request;
  const fresh: Execution = {
    id,
    queue,
    status: "OPEN",
    parentId: request.parentId ?? null,
    versioning: parent ? inherit(world, parent, queue, false) : null,
    placed: null,
    epoch: 0,
    options: request.options,
    parentOptions: parent ? { ...parent.parentOptions, ...parent.options } : null,
    tie: request.tie && unwrap(request.tie),
    startedAt: world.now,
    touchedAt: world.now,
    closedAt: null,
  };
  const { execution, placement } = begin(
    world,
    override ? setOverride(world, fresh, override) : fresh,
    request.behavior,
  );
  return { execution: { ...execution, epoch: 1 }, placement };
}

export function continueAsNew(world: World, last: Execution, request: ContinueRequest): Begun {
  const queue = request.queue ?? last.queue;
  return begin(world, { ...last, queue, versioning: inherit(world, last, queue, request.upgrade) }, request.behavior);
}
