import { hostname } from "node:os";
import { invalid } from "../../client/errors.ts";
import type { Poller } from "../../client/poller.ts";
import type { Router } from "../../client/router.ts";
import { atMost, sleep } from "../../client/timing.ts";
import { hasStatus } from "../../contract/spellings.ts";
import { versionId } from "../../core/deployment/deployment.ts";
import type { Broker, RoutingTag } from "./broker.ts";
import { Closes } from "./closes.ts";
import { Forwarder } from "./forwarder.ts";
import { LaneChooser, runningTask } from "./lane-chooser.ts";
import type { Service } from "./service.ts";

const TICK_MS = 500;
const REPORT_MS = 1500;
/** A broker that is down must not hold up a shutdown. */
const CLOSE_MS = 5000;

function startPoller(service: Service, taskQueue: string, broker: Broker, buildId: string | null): Poller {
  const { client, deployment: deploymentName, whenStale, reportSeconds, onError } = service;
  const name = `${hostname()}-${process.pid}`;
  const countLane = (lane: string) => broker.count(lane);
  return client.poller({ taskQueue, deploymentName, buildId, name, countLane, whenStale, reportSeconds, onError });
}

/** What ties one queue of an adapter to the server: routing, forwarding and closes. */
abstract class Link {
  readonly router: Router;
  readonly chooser: LaneChooser;
  readonly #service: Service;
  readonly #closes: Closes;
  readonly #stopping = new AbortController();
  readonly #keeping: Promise<void>;

  constructor(service: Service, router: Router, broker: Broker) {
    this.router = router;
    this.chooser = new LaneChooser(service, router);
    this.#service = service;
    this.#closes = new Closes(service, router, broker);
    this.#keeping = this.#keep(new Forwarder(service, router, broker));
  }

  closeExecution(executionId: string): Promise<void> {
    return this.#closes.close(executionId);
  }

  /** Call it before the broker's connection closes: the last report counts the lanes. */
  async close(): Promise<void> {
    this.#stopping.abort();
    await atMost(CLOSE_MS, this.#keeping);
    await this.disconnect();
  }

  /** This process's share of the work on lanes. */
  protected abstract tend(forward: () => Promise<void>): Promise<void>;
  protected abstract disconnect(): Promise<void>;

  async #keep(forwarder: Forwarder): Promise<void> {
    const { signal } = this.#stopping;
    for (await sleep(TICK_MS, signal); !signal.aborted; await sleep(TICK_MS, signal)) {
      await this.#closes.sendOwed().catch(this.#service.onError);
      await this.tend(() => forwarder.pass(signal)).catch(this.#service.onError);
    }
    // This may be the queue's last process.
    await this.#closes.sendOwed().catch(this.#service.onError);
  }
}

export class ProducerLink extends Link {
  readonly #service: Service;
  readonly #broker: Broker;
  #reportedAt = 0;

  constructor(service: Service, taskQueue: string, broker: Broker) {
    super(
      service,
      service.client.router(taskQueue, { whenStale: service.whenStale, onError: service.onError }),
      broker,
    );
    this.#service = service;
    this.#broker = broker;
  }

  /** While the plain queue is current, its workers know nothing of lanes, so only a producer can empty and count them. */
  protected async tend(forward: () => Promise<void>): Promise<void> {
    const { lanes, stale, taskQueue } = this.router;
    if (stale || !lanes.some((lane) => lane.deploymentVersion === null && hasStatus(lane, "CURRENT"))) return;
    await forward();
    const { client, deployment: deploymentName } = this.#service;
    const draining = lanes.filter(
      (lane) => lane.deploymentVersion?.deploymentName === deploymentName && hasStatus(lane, "DRAINING"),
    );
    if (draining.length === 0 || Date.now() - this.#reportedAt < REPORT_MS) return;
    this.#reportedAt = Date.now();
    const counts = await Promise.all(
      draining.map(async ({ buildId, lane }) => [buildId, await this.#broker.count(lane)]),
    );
    await client.report(taskQueue, { deploymentName, backlogs: Object.fromEntries(counts) });
  }

  protected disconnect(): Promise<void> {
    return this.router.close();
  }
}

export class WorkerLink extends Link {
  readonly poller: Poller;
  readonly #service: Service;

  constructor(service: Service, taskQueue: string, broker: Broker) {
    if (service.buildId === undefined) {
      throw invalid("A worker needs a buildId. Pass one to versioned(), or null to consume the plain queue.");
    }
    const poller = startPoller(service, taskQueue, broker, service.buildId);
    super(service, poller.router, broker);
    this.poller = poller;
    this.#service = service;
  }

  /** Runs a task's handler, so that the steps which it adds know whose they are. */
  run<T>(tag: RoutingTag | undefined, handler: () => T): T {
    const version = versionId(this.#service.deployment, this.#service.buildId ?? null);
    return runningTask.run({ executionId: tag?.executionId, taskQueue: this.router.taskQueue, version }, handler);
  }

  /** As `run`, for a handler that is given several tasks at once. */
  runBatch<T>(tags: RoutingTag[], handler: () => T): T {
    const version = versionId(this.#service.deployment, this.#service.buildId ?? null);
    const batch = new Set(tags.map(({ executionId }) => executionId));
    return runningTask.run({ batch, taskQueue: this.router.taskQueue, version }, handler);
  }

  /** Counts a task's first attempt: a success if there is no error. */
  record(error?: Error): void {
    this.poller.record(error && (this.#service.isFailure?.(error) ?? true) ? "failed" : "succeeded");
  }

  /** For a task that has succeeded, or failed for the last time. */
  async finished(tag: RoutingTag | undefined): Promise<void> {
    if (tag?.closesExecution && tag.executionId !== undefined) await this.closeExecution(tag.executionId);
  }

  protected tend(forward: () => Promise<void>): Promise<void> {
    return forward();
  }

  protected disconnect(): Promise<void> {
    return this.poller.close();
  }
}
