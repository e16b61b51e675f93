import { EventEmitter } from "node:events";
import type {
  Queue as BullQueue,
  Job,
  JobSchedulerJson,
  JobSchedulerTemplateOptions,
  JobState,
  JobType,
  QueueOptions,
  RepeatOptions,
} from "bullmq";
import { closedError } from "../../client/errors.ts";
import { ProducerLink } from "../shared/link.ts";
import type { Service } from "../shared/service.ts";
import { BullBroker, type TaggedOptions } from "./broker.ts";
import { Claims, type LaneRequest } from "./claims.ts";
import { Lanes } from "./lanes.ts";
import { checkJob, type RoutedJobOptions, splitOptions } from "./options.ts";
import { TickRouter } from "./ticks.ts";

export interface BulkJob<Data, Name> {
  name: Name;
  data: Data;
  opts?: RoutedJobOptions;
}

type RoutedJob<Data, Name> = LaneRequest & { name: Name; data: Data; opts: TaggedOptions };

/** Limits concurrent requests, since routing an execution's step asks the server. */
const ROUTED_AT_ONCE = 16;

let hasWarned = false;

function warnOfLimits(): void {
  if (hasWarned) return;
  hasWarned = true;
  process.emitWarning(
    "A global limit holds in each lane, so it doubles while two builds have jobs. Leave room for that.",
    {
      code: "RAMPLINE_LIMIT_PER_LANE",
    },
  );
}

/** BullMQ's Queue over all lanes. It has only the methods that keep their meaning there. */
export class VersionedQueue<Data = unknown, Result = unknown, Name extends string = string> extends EventEmitter<{
  error: [Error];
}> {
  readonly name: string;
  readonly #service: Service;
  readonly #lanes: Lanes;
  readonly #link: ProducerLink;
  #tickRouter: TickRouter | undefined;
  #closing: Promise<void> | undefined;

  constructor(service: Service, name: string, options: QueueOptions) {
    super();
    this.name = name;
    this.#service = service;
    this.#lanes = new Lanes(name, options, (error) =>
      this.listenerCount("error") > 0 ? this.emit("error", error) : service.onError(error),
    );
    this.#link = new ProducerLink(service, name, new BullBroker(this.#lanes));
  }

  /** Resolves once Redis answers and jobs can be routed. */
  async waitUntilReady(): Promise<void> {
    await Promise.all([this.#lanes.plain.waitUntilReady(), this.#link.chooser.lanes()]);
  }

  async add(name: Name, data: Data, opts?: RoutedJobOptions): Promise<Job<Data, Result, Name>> {
    if (opts?.executionId !== undefined) checkJob(this.#lanes.plain, name, data, opts);
    const job = await this.#route({ name, data, opts });
    return Claims.during(async (claims) => {
      await claims.settle(this.#lanes, [job]);
      return (await this.#lanes.queue(job.lane).add(name, data, job.opts)) as Job<Data, Result, Name>;
    });
  }

  async addBulk(jobs: BulkJob<Data, Name>[]): Promise<Job<Data, Result, Name>[]> {
    for (const { name, data, opts = {} } of jobs) checkJob(this.#lanes.plain, name, data, opts);
    const routed: RoutedJob<Data, Name>[] = [];
    for (let first = 0; first < jobs.length; first += ROUTED_AT_ONCE)
      routed.push(...(await Promise.all(jobs.slice(first, first + ROUTED_AT_ONCE).map((job) => this.#route(job)))));
    return Claims.during(async (claims) => {
      await claims.settle(this.#lanes, routed);
      const added = new Map<string, Job[]>();
      for (const lane of new Set(routed.map(({ lane }) => lane))) {
        const share = routed.filter((job) => job.lane === lane);
        added.set(lane, (await this.#lanes.queue(lane).addBulk(share)).reverse());
      }
      return routed.map(({ lane }) => added.get(lane)?.pop() as Job<Data, Result, Name>);
    });
  }

  /** If the server is unreachable, the close is saved in Redis and sent later. */
  closeExecution(executionId: string): Promise<void> {
    return this.#link.closeExecution(executionId);
  }

  async getJob(jobId: string): Promise<Job<Data, Result, Name> | undefined> {
    return (await this.#lanes.withJob(jobId, (queue, id) => queue.getJob(id))) as Job<Data, Result, Name> | undefined;
  }

  async getJobState(jobId: string): Promise<JobState | "unknown"> {
    return (await this.#lanes.withJob(jobId, (queue, id) => queue.getJobState(id))) ?? "unknown";
  }

  async getJobLogs(
    jobId: string,
    start?: number,
    end?: number,
    asc?: boolean,
  ): Promise<{ logs: string[]; count: number }> {
    const found = await this.#lanes.withJob(jobId, (queue, id) => queue.getJobLogs(id, start, end, asc));
    return found ?? { logs: [], count: 0 };
  }

  async getJobCounts(...types: JobType[]): Promise<Record<string, number>> {
    const sums: Record<string, number> = {};
    for (const counts of await this.#inEachLane((queue) => queue.getJobCounts(...types)))
      for (const [type, count] of Object.entries(counts)) sums[type] = (sums[type] ?? 0) + count;
    return sums;
  }

  /** As in BullMQ, the range applies to each type. Jobs of different lanes are ordered by time. */
  async getJobs(types: JobType[] | JobType = [], start = 0, end = -1, asc = false): Promise<Job<Data, Result, Name>[]> {
    const wanted = [types].flat();
    const timeOf = (job: Job): number => job.finishedOn ?? job.timestamp + (job.delay || 0);
    const found = new Map<string | undefined, Job>();
    for (const type of wanted.length > 0 ? wanted : (Object.keys(await this.getJobCounts()) as JobType[])) {
      const jobs = (
        await this.#inEachLane((queue) => queue.getJobs(type, 0, start < 0 || end < 0 ? -1 : end, asc))
      ).flat();
      jobs.sort((a, b) => (asc ? 1 : -1) * (timeOf(a) - timeOf(b)));
      for (const job of jobs.slice(start, end === -1 ? undefined : end + 1)) found.set(job.id, job);
    }
    return [...found.values()] as Job<Data, Result, Name>[];
  }

  /** As in BullMQ: 0 if the job is locked, else 1. */
  async remove(jobId: string, options?: { removeChildren?: boolean }): Promise<number> {
    return (await this.#lanes.withJob(jobId, (queue, id) => queue.remove(id, options))) ?? 1;
  }

  async removeDeduplicationKey(id: string): Promise<number> {
    return Math.max(...(await this.#inEachLane((queue) => queue.removeDeduplicationKey(id))));
  }

  async drain(delayed?: boolean): Promise<void> {
    await this.#inEachLane((queue) => queue.drain(delayed));
  }

  async clean(grace: number, limit: number, type?: Parameters<BullQueue["clean"]>[2]): Promise<string[]> {
    let ids: string[] = [];
    for (const queue of await this.#lanes.all())
      if (!limit || ids.length < limit) ids = ids.concat(await queue.clean(grace, limit && limit - ids.length, type));
    return ids;
  }

  pause(): Promise<void> {
    return this.#copyToLanes(this.#lanes.plain.pause());
  }

  resume(): Promise<void> {
    return this.#copyToLanes(this.#lanes.plain.resume());
  }

  isPaused(): Promise<boolean> {
    return this.#lanes.plain.isPaused();
  }

  /** Each lane gets the whole limit, so two busy lanes run twice as many jobs. */
  setGlobalConcurrency(concurrency: number): Promise<number> {
    warnOfLimits();
    return this.#copyToLanes(this.#lanes.plain.setGlobalConcurrency(concurrency));
  }

  /** Each lane gets the whole limit, so two busy lanes run twice as many jobs. */
  setGlobalRateLimit(max: number, duration: number): Promise<number> {
    warnOfLimits();
    return this.#copyToLanes(this.#lanes.plain.setGlobalRateLimit(max, duration));
  }

  removeGlobalConcurrency(): Promise<number> {
    return this.#copyToLanes(this.#lanes.plain.removeGlobalConcurrency());
  }

  removeGlobalRateLimit(): Promise<number> {
    return this.#copyToLanes(this.#lanes.plain.removeGlobalRateLimit());
  }

  getGlobalConcurrency(): Promise<number | null> {
    return this.#lanes.plain.getGlobalConcurrency();
  }

  getGlobalRateLimit(): Promise<{ max: number; duration: number } | null> {
    return this.#lanes.plain.getGlobalRateLimit();
  }

  /** Replaces any scheduler with the same id that was set on the plain queue without the adapter. */
  async upsertJobScheduler(
    id: string,
    repeat: Omit<RepeatOptions, "key">,
    template?: { name?: Name; data?: Data; opts?: JobSchedulerTemplateOptions },
  ): Promise<Job<Data, Result, Name>> {
    await this.#lanes.store.run("copySettingsToLanes");
    const tick = await this.#schedulers.upsertJobScheduler(id, repeat, template);
    await this.#lanes.plain.removeJobScheduler(id);
    // The producer routes ticks too, since no worker may be using the adapter yet.
    if (!this.#closing) this.#tickRouter ??= new TickRouter(this.#lanes, this.#link.chooser, this.#service.onError);
    return tick as Job<Data, Result, Name>;
  }

  async removeJobScheduler(id: string): Promise<boolean> {
    const queues = [this.#schedulers, this.#lanes.plain];
    return (await Promise.all(queues.map((queue) => queue.removeJobScheduler(id)))).includes(true);
  }

  getJobScheduler(id: string): Promise<JobSchedulerJson<Data> | undefined> {
    return this.#schedulers.getJobScheduler(id);
  }

  getJobSchedulers(start?: number, end?: number, asc?: boolean): Promise<JobSchedulerJson<Data>[]> {
    return this.#schedulers.getJobSchedulers(start, end, asc);
  }

  close(): Promise<void> {
    this.#closing ??= Promise.all([this.#tickRouter?.close(), this.#link.close()]).then(() => this.#lanes.close());
    return this.#closing;
  }

  get #schedulers(): BullQueue {
    return this.#lanes.queue(this.#lanes.store.sideQueue);
  }

  async #route({ name, data, opts }: BulkJob<Data, Name>): Promise<RoutedJob<Data, Name>> {
    if (this.#closing) throw closedError("queue");
    const { given, routing, jobId, defaultKey } = splitOptions(opts);
    const { lane, tag } = await this.#link.chooser.choose(defaultKey, routing);
    return { lane, given, name, data, opts: { ...given, jobId, rampline: tag } };
  }

  async #inEachLane<T>(act: (queue: BullQueue) => Promise<T>): Promise<T[]> {
    return Promise.all((await this.#lanes.all()).map(act));
  }

  async #copyToLanes<T>(change: Promise<T>): Promise<T> {
    const result = await change;
    await this.#lanes.store.run("copySettingsToLanes");
    return result;
  }
}
