import { hostname } from "node:os";
import { NotFoundError, UnavailableError } from "../../client/errors.ts";
import type { Poller } from "../../client/poller.ts";
import type { Router } from "../../client/router.ts";
import { sleep, waitAtMost } from "../../client/timing.ts";
import { hasStatus } from "../../contract/spellings.ts";
import { versionId } from "../../core/deployment/deployment.ts";
import type { Broker, RoutingTag } from "./broker.ts";
import { Forwarder } from "./forwarder.ts";
import { LaneChooser, runningTask } from "./lane-chooser.ts";
import { type Service, workerBuild } from "./service.ts";

const UPKEEP_MS = 500;
const REPORT_MS = 1500;
/** How long `close` waits for upkeep to end, so that a broker which is down cannot hold up a shutdown. */
const SHUTDOWN_MS = 5000;
const CLOSE_EXECUTION_TIMEOUT_MS = 2000;
const CLOSES_PER_BATCH = 500;

/** One task queue's connection to the server. It routes new tasks, forwards misplaced ones and closes executions. */
abstract class Link {
  readonly router: Router;
  readonly chooser: LaneChooser;
  protected readonly service: Service;
  protected readonly broker: Broker;
  readonly #stopping = new AbortController();
  readonly #upkeep: Promise<void>;

  constructor(service: Service, router: Router, broker: Broker) {
    this.router = router;
    this.chooser = new LaneChooser(service, router);
    this.service = service;
    this.broker = broker;
    this.#upkeep = this.#runUpkeep(new Forwarder(service, router, broker));
  }

  /** While the server is unreachable the close is saved in the broker, so that it outlives this process. */
  async closeExecution(executionId: string): Promise<void> {
    if (this.router.hasTable && this.router.stale) return this.broker.oweClose(executionId);
    try {
      await this.service.client.executions.close(executionId, { timeoutMs: CLOSE_EXECUTION_TIMEOUT_MS, retries: 0 });
    } catch (error) {
      if (error instanceof NotFoundError) return;
      await this.broker.oweClose(executionId);
      if (!(error instanceof UnavailableError)) this.service.onError(error);
    }
  }

  /** Call it before the broker's connection closes: the last report counts the lanes. */
  async close(): Promise<void> {
    this.#stopping.abort();
    await waitAtMost(SHUTDOWN_MS, this.#upkeep);
    await this.disconnect();
  }

  /** Runs in each round of upkeep, and calls `forward` if this process should move misplaced tasks. */
  protected abstract maintainLanes(forward: () => Promise<void>): Promise<void>;
  protected abstract disconnect(): Promise<void>;

  async #runUpkeep(forwarder: Forwarder): Promise<void> {
    const { signal } = this.#stopping;
    for (await sleep(UPKEEP_MS, signal); !signal.aborted; await sleep(UPKEEP_MS, signal)) {
      await this.#sendOwedCloses().catch(this.service.onError);
      await this.maintainLanes(() => forwarder.pass(signal)).catch(this.service.onError);
    }
    // Once more on closing, since no other process may be left to send them.
    await this.#sendOwedCloses().catch(this.service.onError);
  }

  async #sendOwedCloses(): Promise<void> {
    while (!this.router.stale) {
      const owed = await this.broker.owedCloses(CLOSES_PER_BATCH);
      if (owed.length === 0) return;
      const results = await this.service.client.executions.closeBatch(owed, { retries: 0 });
      const settled = owed.filter(
        (_, at) => (results[at]?.error?.reason ?? "EXECUTION_NOT_FOUND") === "EXECUTION_NOT_FOUND",
      );
      if (settled.length > 0) await this.broker.clearOwedCloses(settled);
      if (settled.length < CLOSES_PER_BATCH) return;
    }
  }
}

export class ProducerLink extends Link {
  #reportedAt = 0;

  constructor(service: Service, taskQueue: string, broker: Broker) {
    const { client, whenStale, onError } = service;
    super(service, client.router(taskQueue, { whenStale, onError }), broker);
  }

  /** A producer forwards and reports only while the plain queue is current, whose workers may not use the adapter. */
  protected async maintainLanes(forward: () => Promise<void>): Promise<void> {
    const { lanes, stale, taskQueue } = this.router;
    if (stale || !lanes.some((lane) => lane.deploymentVersion === null && hasStatus(lane, "CURRENT"))) return;
    await forward();
    const { client, deployment: deploymentName } = this.service;
    const draining = lanes.filter(
      (lane) => lane.deploymentVersion?.deploymentName === deploymentName && hasStatus(lane, "DRAINING"),
    );
    if (draining.length === 0 || Date.now() - this.#reportedAt < REPORT_MS) return;
    this.#reportedAt = Date.now();
    const counts = await Promise.all(
      draining.map(async ({ buildId, lane }) => [buildId, await this.broker.count(lane)]),
    );
    await client.report(taskQueue, { deploymentName, backlogs: Object.fromEntries(counts) });
  }

  protected disconnect(): Promise<void> {
    return this.router.close();
  }
}

export class WorkerLink extends Link {
  readonly poller: Poller;

  constructor(service: Service, taskQueue: string, broker: Broker) {
    const { client, deployment: deploymentName, whenStale, reportSeconds, onError } = service;
    const worker = { deploymentName, buildId: workerBuild(service), name: `${hostname()}-${process.pid}` };
    const countLane = (lane: string) => broker.count(lane);
    const poller = client.poller({ ...worker, taskQueue, countLane, whenStale, reportSeconds, onError });
    super(service, poller.router, broker);
    this.poller = poller;
  }

  /** Runs the handler of the tasks with these tags, with `runningTask` set for the tasks that it adds. */
  run<T>(tags: (RoutingTag | undefined)[], handler: () => T): T {
    const version = versionId(this.service.deployment, workerBuild(this.service));
    const executionIds = new Set(tags.map((tag) => tag?.executionId));
    return runningTask.run({ executionIds, taskQueue: this.router.taskQueue, version }, handler);
  }

  /** Counts a task's first attempt: a success if there is no error. */
  record(error?: Error): void {
    this.poller.record(error && (this.service.isFailure?.(error) ?? true) ? "failed" : "succeeded");
  }

  /** Call it when a task has succeeded, or failed for the last time. It closes the execution if the tag says so. */
  async taskEnded(tag: RoutingTag | undefined): Promise<void> {
    if (tag?.closesExecution && tag.executionId !== undefined) await this.closeExecution(tag.executionId);
  }

  protected maintainLanes(forward: () => Promise<void>): Promise<void> {
    return forward();
  }

  protected disconnect(): Promise<void> {
    return this.poller.close();
  }
}
