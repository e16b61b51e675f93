import type { Deployment, Version } from "../deployment/deployment.ts";
import { versionKey } from "../executions/execution.ts";
import { type PinCount, totalPins } from "../executions/pins.ts";
import { grouped } from "../grouped.ts";
import { queueKey, sameQueue } from "../routing/task-queue.ts";
import type { TaskQueue } from "../stored/values.ts";
import { type FleetView, laneKey } from "./fleet.ts";

/** A build that may hold pins, and those of its queues that have no live poller. */
export interface Unserved {
  buildId: string;
  queues: TaskQueue[];
}

export interface Stranding extends Unserved {
  stranded: number;
}

export interface Coverage {
  unserved: Unserved[];
  /** When the next lane loses its last poller, unless a heartbeat comes first. */
  lapsesAt: number;
}

const mayHoldPins = ({ status }: Version): boolean =>
  status === "CURRENT" || status === "RAMPING" || status === "DRAINING";

export function coverageOf({ versions }: Deployment, view: FleetView): Coverage {
  const servedUntil = new Map<string, number>();
  for (const poller of view.live) {
    const key = laneKey(poller.queue, poller.buildId);
    servedUntil.set(key, Math.max(servedUntil.get(key) ?? 0, view.goneAt(poller)));
  }
  const coverage: Coverage = { unserved: [], lapsesAt: Number.POSITIVE_INFINITY };
  for (const { buildId, queues } of [...versions.values()].filter(mayHoldPins)) {
    const bare: TaskQueue[] = [];
    for (const queue of queues) {
      const until = servedUntil.get(laneKey(queue, buildId));
      if (until === undefined) bare.push(queue);
      else coverage.lapsesAt = Math.min(coverage.lapsesAt, until);
    }
    if (bare.length > 0) coverage.unserved.push({ buildId, queues: bare });
  }
  return coverage;
}

/** Equal for as long as the same lanes lack a poller. */
export const unservedKey = (unserved: readonly Unserved[]): string =>
  JSON.stringify(unserved.map(({ buildId, queues }) => [buildId, queues.map(queueKey).sort()]));

export function strandings(deploymentName: string, unserved: readonly Unserved[], counts: PinCount[]): Stranding[] {
  const byPin = grouped(counts, ({ pin }) => pin);
  return unserved.flatMap(({ buildId, queues }) => {
    const pins = (byPin.get(versionKey({ deploymentName, buildId })) ?? []).filter((count) =>
      queues.some((queue) => sameQueue(queue, count.queue)),
    );
    const held = queues.filter((queue) => pins.some((count) => sameQueue(queue, count.queue)));
    return pins.length > 0 ? [{ buildId, queues: held, stranded: totalPins(pins) }] : [];
  });
}
