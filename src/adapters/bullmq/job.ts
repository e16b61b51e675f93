import { Job, type JobProgress, Queue, type RedisQueueBackend } from "bullmq";
import type { Lanes } from "./lanes.ts";
import { MOVED_ID_PREFIX } from "./scripts.ts";

type Events = NodeJS.EventEmitter & { waitUntilReady(): Promise<void> };

/** How long to wait for a missing job's last event: with `removeOnComplete`, the job goes before its event is read. */
const LAST_EVENT_MS = 1500;
const [MISSING, COMPLETED, FAILED] = [-1, 1, 2];

/** The methods of `Job` that are wrapped below to find the job's present lane first. */
const FOLLOWING_METHODS = [
  "getState",
  "isCompleted",
  "isFailed",
  "isDelayed",
  "isActive",
  "isWaiting",
  "remove",
  "promote",
  "retry",
  "changeDelay",
  "changePriority",
  "updateData",
  "updateProgress",
  "log",
  "clearLogs",
  "removeDeduplicationKey",
] as const;

/** The `Job` that a producer gets. Its methods still work after the job is forwarded to another lane. */
class FollowingJob<Data, Result, Name extends string, Progress extends JobProgress> extends Job<
  Data,
  Result,
  Name,
  Progress
> {
  declare protected queue: LaneQueue;

  override async waitUntilFinished(events: Events, ttl?: number): Promise<Result> {
    const { id = "", name } = this;
    const ids = /^\d+$/.test(id) ? [id, MOVED_ID_PREFIX + id] : [id];
    const cleanups: (() => void)[] = [];
    const waiting = new Promise<Result>((resolve, reject) => {
      const listen = <Args>(event: string, listener: (args: Args) => void): void => {
        events.on(event, listener);
        cleanups.push(() => events.off(event, listener));
      };
      const failAfter = (ms: number, message: string): void => {
        const timer = setTimeout(() => reject(new Error(message)), ms);
        cleanups.push(() => clearTimeout(timer));
      };
      for (const each of ids) {
        listen<{ returnvalue: Result }>(`completed:${each}`, ({ returnvalue }) => resolve(returnvalue));
        listen<{ failedReason: string }>(`failed:${each}`, ({ failedReason }) => reject(new Error(failedReason)));
      }
      if (ttl)
        failAfter(
          ttl,
          `Job wait ${name} timed out before finishing, no finish notification arrived after ${ttl}ms (id=${id})`,
        );
      const checkIfFinished = async (): Promise<void> => {
        await events.waitUntilReady();
        const reply = await this.queue.lanes.withJob(id, (queue, at) => queue.backend.isFinished(at, true));
        const [status, text] = Array.isArray(reply) ? reply : [MISSING, ""];
        if (status === COMPLETED) resolve(text ? JSON.parse(text) : undefined);
        if (status === FAILED) reject(new Error(text));
        if (status === MISSING && cleanups.length > 0)
          failAfter(LAST_EVENT_MS, `Job ${id} is in no lane. It was removed.`);
      };
      checkIfFinished().catch(reject);
    });
    return waiting.finally(() => {
      for (const cleanup of cleanups.splice(0)) cleanup();
    });
  }

  static {
    for (const name of FOLLOWING_METHODS) {
      const method: (...args: never[]) => Promise<unknown> = Job.prototype[name];
      async function value(this: FollowingJob<unknown, unknown, string, JobProgress>, ...args: never[]) {
        const found = await this.queue.lanes.withJob(this.id ?? "", async (queue, id) => {
          const { backend, toKey, qualifiedName } = queue;
          Object.assign(this, { id, queue, backend, toKey, queueQualifiedName: qualifiedName });
          return { value: await method.apply(this, args) };
        });
        return found ? found.value : method.apply(this, args);
      }
      Object.defineProperty(FollowingJob.prototype, name, { value, writable: true, configurable: true });
    }
  }
}

/** One lane, on the connection that all lanes share. */
export class LaneQueue extends Queue {
  readonly lanes: Lanes;

  constructor(lane: string, lanes: Lanes, backend: () => RedisQueueBackend) {
    super(lane, { ...lanes.plain.opts, skipMetasUpdate: true }, backend);
    this.lanes = lanes;
  }

  protected override get Job(): typeof Job {
    return FollowingJob as typeof Job;
  }
}
