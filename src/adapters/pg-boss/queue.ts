import { randomUUID } from "node:crypto";
import type Native from "pg-boss";
import { atMost, sleep } from "../../client/timing.ts";
import { idProblem } from "../../core/names.ts";
import type { RoutingFields } from "../shared/lane-chooser.ts";
import { ProducerLink, WorkerLink } from "../shared/link.ts";
import type { Service } from "../shared/service.ts";
import { PostgresBroker } from "./broker.ts";
import { Consumer } from "./consumer.ts";
import type { Database } from "./database.ts";
import { Lanes } from "./lanes.ts";
import { RoutingTags } from "./tags.ts";

/** A queue's schedule fires into a side queue, which no build owns. A stored name. */
export const TICKS_PREFIX = "__rampline__ticks-";

const UPKEEP_MS = 1000;
const SWEEP = { leastMs: 10_000, restPerWork: 200 };
const CLOSE_MS = 5000;

/** Lets pg-boss check the arguments of a send, and writes nothing. */
const NOWHERE: Native.Db = { executeSql: async () => ({ rows: [] }) };

/** This process's part in one queue. It reaches for the server only once a job is sent, scheduled or worked. */
export class RoutedQueue {
  readonly lanes: Lanes;
  readonly ticks: string;
  readonly #service: Service;
  readonly #boss: Native;
  readonly #db: Database;
  readonly #tags: RoutingTags;
  readonly #broker: PostgresBroker;
  readonly #stopping = new AbortController();
  /** Workers that were stopped, and leave once their handlers end. */
  readonly #leaving = new Set<Consumer>();
  #producer: ProducerLink | undefined;
  #consumer: Consumer | undefined;
  #upkeep: Promise<void> | undefined;

  constructor(service: Service, boss: Native, db: Database, name: string) {
    this.#service = service;
    this.#boss = boss;
    this.#db = db;
    this.ticks = TICKS_PREFIX + name;
    this.lanes = new Lanes(db, name);
    this.#tags = new RoutingTags(db, name);
    this.#broker = new PostgresBroker(db, this.lanes);
  }

  /** A worker's link serves its sends too: it has its table before an outage, when a new one would have none. */
  link(): ProducerLink | WorkerLink {
    if (this.#consumer) return this.#consumer.link;
    this.#producer ??= new ProducerLink(this.#service, this.lanes.queue, this.#broker);
    this.#upkeep ??= this.#keep();
    return this.#producer;
  }

  async send(data: object, options: Native.SendOptions & RoutingFields): Promise<string | null> {
    const { queue } = this.lanes;
    const id = options.id ?? randomUUID();
    const hasOwnId = id === options.id;
    await this.lanes.open(queue);
    // Placing a step may start its execution, which nothing would close if the job were then refused.
    if (options.executionId !== undefined) {
      await this.#boss.send(queue, data, { ...options, db: NOWHERE });
      if (hasOwnId && (await this.lanes.find([id], options.db)).length > 0) return null;
    }
    const { singletonKey } = options;
    const key = singletonKey && !idProblem(String(singletonKey)) ? singletonKey : String(id).toLowerCase();
    const { lane, tag } = await this.link().chooser.choose(key, options);
    const db = this.#tags.writing(tag, hasOwnId, options.db);
    const insert = () => this.#boss.send(lane, data, { ...options, id, db });
    await this.lanes.open(lane);
    // pg-boss answers null both for a duplicate and for a queue that is gone.
    return (await insert()) ?? ((await this.lanes.reopen(lane)) ? await insert() : null);
  }

  async work<Data>(options: Native.WorkOptions, handler: Native.WorkWithMetadataHandler<Data>): Promise<string> {
    const { queue: name } = this.lanes;
    const isFirst = !this.#consumer;
    this.#consumer ??= new Consumer(
      new WorkerLink(this.#service, name, this.#broker),
      this.#tags,
      this.#service.onError,
    );
    const consumer = this.#consumer;
    this.#upkeep ??= this.#keep();
    // Metadata is always fetched, for the retry count. The overloads of work() show it only to those who asked.
    const shown = (job: Native.JobWithMetadata<Data>) => {
      const { id, data, expireInSeconds } = job;
      return (options.includeMetadata ? { ...job, name } : { id, name, data, expireInSeconds }) as typeof job;
    };
    try {
      const id = await this.#boss.work<Data>(consumer.link.poller.lane, { ...options, includeMetadata: true }, (jobs) =>
        consumer.run(jobs, () => handler(jobs.map(shown))),
      );
      consumer.workerIds.add(id);
      return id;
    } catch (error) {
      if (isFirst && consumer.workerIds.size === 0) this.#leave(consumer);
      throw error;
    }
  }

  /** Stops one worker, or all. With the last, this process no longer counts as a poller. */
  async offWork(workerId?: string): Promise<void> {
    const consumer = this.#consumer;
    if (!consumer) return;
    const ids = [...consumer.workerIds].filter((id) => workerId === undefined || id === workerId);
    for (const id of ids) consumer.workerIds.delete(id);
    if (ids.length > 0 && consumer.workerIds.size === 0) this.#leave(consumer);
    await Promise.all(ids.map((id) => this.#boss.offWork({ id })));
  }

  noteFailed(ids: string[], reason: unknown): void {
    for (const consumer of [this.#consumer, ...this.#leaving]) consumer?.noteFailed(ids, reason);
  }

  async close(): Promise<void> {
    this.#stopping.abort();
    const links = [this.#producer, this.#consumer?.link, ...[...this.#leaving].map(({ link }) => link)];
    await Promise.all([atMost(CLOSE_MS, this.#upkeep ?? Promise.resolve()), ...links.map((link) => link?.close())]);
  }

  /** Not awaited, since a handler may be the caller. */
  #leave(consumer: Consumer): void {
    this.#consumer = undefined;
    this.#leaving.add(consumer);
    consumer
      .idle()
      .then(() => consumer.link.close())
      .catch(this.#service.onError)
      .finally(() => this.#leaving.delete(consumer));
  }

  async #keep(): Promise<void> {
    const { signal } = this.#stopping;
    let sweepAt = 0;
    for (await sleep(UPKEEP_MS, signal); !signal.aborted; await sleep(UPKEEP_MS, signal)) {
      await this.#routeTicks().catch(this.#service.onError);
      const startedAt = Date.now();
      if (startedAt < sweepAt || signal.aborted) continue;
      await this.#tags.sweep().catch(this.#service.onError);
      sweepAt = startedAt + Math.max(SWEEP.leastMs, (Date.now() - startedAt) * SWEEP.restPerWork);
    }
  }

  async #routeTicks(): Promise<void> {
    const router = (this.#consumer?.link ?? this.#producer)?.router;
    if (!router?.hasTable) return;
    const { schema } = this.#db;
    const sql = `
      SELECT id FROM ${schema}.job WHERE name = $1 AND state < 'active' ORDER BY created_on LIMIT 100`;
    for (const { id } of await this.#db.rows<{ id: string }>(sql, [this.ticks])) {
      await this.#broker.deliverTick(id, this.ticks, router.route(id).lane);
    }
  }
}
