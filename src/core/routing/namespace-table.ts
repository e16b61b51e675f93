import type { KnownQueue, Routing } from "../stored/deployment.ts";
import type { NamespaceSettings } from "../stored/server.ts";
import type { TaskQueue } from "../stored/values.ts";
import { type Claim, type QueueRouting, routeQueue } from "./routing.ts";
import { queueKey } from "./task-queue.ts";

/** What routing needs to know of one deployment. */
export interface RoutedDeployment {
  name: string;
  routing: Routing;
  queues: readonly KnownQueue[];
  currentOrder: number;
  rampOrder: number;
  updatedAt: number;
}

/** The routing of one namespace at one moment. It holds nothing for a queue that nobody has polled. */
export class NamespaceTable {
  readonly namespace: string;
  readonly settings: NamespaceSettings;
  readonly deployments: readonly RoutedDeployment[];
  readonly #queues = new Map<string, { claims: Claim[]; routing?: QueueRouting }>();

  constructor(namespace: string, settings: NamespaceSettings, deployments: readonly RoutedDeployment[]) {
    this.namespace = namespace;
    this.settings = settings;
    this.deployments = deployments;
    for (const { name, routing, queues, currentOrder, rampOrder, updatedAt } of deployments) {
      for (const queue of queues) {
        const { inCurrent, inRamping } = queue;
        const entry = this.#queues.get(queueKey(queue)) ?? { claims: [] };
        entry.claims.push({ deploymentName: name, routing, inCurrent, inRamping, currentOrder, rampOrder, updatedAt });
        this.#queues.set(queueKey(queue), entry);
      }
    }
  }

  claimsOn(queue: TaskQueue): readonly Claim[] {
    return this.#queues.get(queueKey(queue))?.claims ?? [];
  }

  routingOf(queue: TaskQueue): QueueRouting {
    const entry = this.#queues.get(queueKey(queue));
    if (!entry) return routeQueue(this.namespace, queue, []);
    entry.routing ??= routeQueue(this.namespace, queue, entry.claims);
    return entry.routing;
  }
}
