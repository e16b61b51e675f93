import { EventEmitter } from "node:events";
import {
  type FlowJob,
  type FlowOpts,
  FlowProducer,
  type FlowProducerOptions,
  type JobNode,
  type NodeOpts,
} from "bullmq";
import { closedError, invalid } from "../../client/errors.ts";
import { hasStatus } from "../../contract/spellings.ts";
import { sameVersion } from "../../core/deployment/deployment.ts";
import type { VersionId } from "../../core/stored/values.ts";
import type { RoutingTag } from "../shared/broker.ts";
import { ProducerLink } from "../shared/link.ts";
import type { Service } from "../shared/service.ts";
import { BullBroker, type TaggedOptions } from "./broker.ts";
import { Claims } from "./claims.ts";
import { Lanes } from "./lanes.ts";
import { checkJob, type RoutedJobOptions, splitOptions } from "./options.ts";

/** Only the root takes routing fields. */
export interface RoutedFlow {
  name: string;
  queueName: string;
  data?: unknown;
  prefix?: string;
  opts?: RoutedJobOptions;
  children?: RoutedFlow[];
}

interface RoutedRoot {
  tag: RoutingTag;
  /** The build that the root job went to. `undefined` while there is no routing table. */
  version: VersionId | null | undefined;
  lane: string;
  queueName: string;
}

/** BullMQ's FlowProducer. A flow is routed once, by its root, and its jobs are never forwarded. */
export class VersionedFlowProducer extends EventEmitter<{ error: [Error] }> {
  readonly #service: Service;
  readonly #options: FlowProducerOptions;
  readonly #producer: FlowProducer;
  readonly #queues = new Map<string, { lanes: Lanes; link: ProducerLink }>();
  #closing: Promise<void> | undefined;

  constructor(service: Service, options: FlowProducerOptions) {
    super();
    this.#service = service;
    this.#options = options;
    this.#producer = new FlowProducer(options).on("error", (error) => this.#reportError(error));
  }

  waitUntilReady(): Promise<void> {
    return this.#producer.waitUntilReady();
  }

  async add(flow: RoutedFlow, options?: FlowOpts): Promise<JobNode> {
    this.#check(flow);
    return Claims.during(async (claims) => this.#producer.add(await this.#route(flow, claims, options)));
  }

  async addBulk(flows: RoutedFlow[]): Promise<JobNode[]> {
    for (const flow of flows) this.#check(flow);
    return Claims.during(async (claims) => {
      const routed: FlowJob[] = [];
      for (const flow of flows) routed.push(await this.#route(flow, claims));
      return this.#producer.addBulk(routed);
    });
  }

  async getFlow(options: NodeOpts): Promise<JobNode | undefined> {
    const found = await this.#queueOf(options).lanes.locate(options.id);
    return found && this.#producer.getFlow({ ...options, queueName: found.queue.name });
  }

  close(): Promise<void> {
    this.#closing ??= (async () => {
      await Promise.all([...this.#queues.values()].map(({ lanes, link }) => link.close().then(() => lanes.close())));
      await this.#producer.close();
    })();
    return this.#closing;
  }

  #reportError(error: Error): void {
    if (this.listenerCount("error") > 0) this.emit("error", error);
    else this.#service.onError(error);
  }

  #queueOf({ queueName, prefix = this.#options.prefix }: { queueName: string; prefix?: string }) {
    if (this.#closing) throw closedError("flow producer");
    const key = `${prefix ?? "bull"}:${queueName}`;
    let queue = this.#queues.get(key);
    if (!queue) {
      const lanes = new Lanes(queueName, { ...this.#options, prefix, skipMetasUpdate: true }, (error) =>
        this.#reportError(error),
      );
      queue = { lanes, link: new ProducerLink(this.#service, queueName, new BullBroker(lanes)) };
      this.#queues.set(key, queue);
    }
    return queue;
  }

  #check(node: RoutedFlow): void {
    checkJob(this.#queueOf(node).lanes.plain, node.name, node.data, node.opts ?? {});
    for (const child of node.children ?? []) {
      if (Object.values(splitOptions(child.opts).routing).some((value) => value !== undefined))
        throw invalid("A flow is routed once. Put routingKey, executionId and the like on its root, not on a child.");
      this.#check(child);
    }
  }

  async #route(node: RoutedFlow, claims: Claims, options?: FlowOpts, root?: RoutedRoot): Promise<FlowJob> {
    const { queueName } = node;
    const { lanes, link } = this.#queueOf(node);
    const { given, routing, jobId, defaultKey } = splitOptions(node.opts);
    const { lane, tag } = root ? await this.#routeChild(root, node) : await link.chooser.choose(defaultKey, routing);
    const request = { lane, given };
    await claims.settle(lanes, [request]);
    if (!root) await link.chooser.lanes();
    const version = link.router.lanes.find((entry) => entry.lane === request.lane)?.deploymentVersion;
    const top = root ?? { tag, version, lane: request.lane, queueName };
    const children: FlowJob[] = [];
    for (const child of node.children ?? []) children.push(await this.#route(child, claims, options, top));
    const defaults = options?.queuesOptions?.[queueName]?.defaultJobOptions;
    const opts: TaggedOptions = { ...defaults, ...given, jobId, rampline: tag };
    return { ...node, queueName: request.lane, opts, children };
  }

  /** The lane of the root's build in a child's queue. If that build does not serve the queue, the root's key decides. */
  async #routeChild(root: RoutedRoot, child: RoutedFlow): Promise<{ lane: string; tag: RoutingTag }> {
    const { key, executionId } = root.tag;
    const tag = { key, executionId };
    if (child.queueName === root.queueName) return { lane: root.lane, tag };
    const { chooser, router } = this.#queueOf(child).link;
    const { lane } = await chooser.choose(key, {});
    const same = router.lanes.find(
      ({ deploymentVersion, forward, status }) =>
        root.version !== undefined &&
        sameVersion(deploymentVersion, root.version) &&
        (deploymentVersion === null ? !forward : !hasStatus({ status }, "DELETED")),
    );
    return { lane: same?.lane ?? lane, tag };
  }
}
