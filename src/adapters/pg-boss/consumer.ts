import { isDeepStrictEqual } from "node:util";
import type Native from "pg-boss";
import type { WorkerLink } from "../shared/link.ts";
import { EXPIRED_OUTPUT } from "./broker.ts";
import type { RoutingTags } from "./tags.ts";

type Job = Native.JobWithMetadata<unknown>;

const errorOf = (thrown: unknown): Error => (thrown instanceof Error ? thrown : new Error(String(thrown)));

/** pg-boss gives up on a handler without telling it, so the same limit is kept here, and reached just before. */
function expiry(jobs: Job[]): { reached: Promise<never>; cancel(): void } {
  const ms = 1000 * jobs.reduce((most, { expireInSeconds }) => Math.max(most, expireInSeconds), 1);
  let timer: NodeJS.Timeout | undefined;
  const reached = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`handler execution exceeded ${ms}ms`)), ms).unref();
  });
  return { reached, cancel: () => clearTimeout(timer) };
}

/** Runs the handlers of one queue in this process, and tells the server how their jobs went. */
export class Consumer {
  readonly link: WorkerLink;
  readonly workerIds = new Set<string>();
  readonly #tags: RoutingTags;
  readonly #onError: (error: unknown) => void;
  readonly #batches = new Set<Promise<unknown>>();
  /** The running jobs, each with its error if the handler has called `fail` on it. */
  readonly #running = new Map<string, Error | undefined>();

  constructor(link: WorkerLink, tags: RoutingTags, onError: (error: unknown) => void) {
    this.link = link;
    this.#tags = tags;
    this.#onError = onError;
  }

  async run(jobs: Job[], handler: () => Promise<unknown>): Promise<unknown> {
    const batch = this.#attempt(jobs, handler);
    this.#batches.add(batch);
    return await batch.finally(() => this.#batches.delete(batch));
  }

  noteFailed(ids: string[], reason: unknown): void {
    for (const id of ids) if (this.#running.has(id)) this.#running.set(id, errorOf(reason));
  }

  async idle(): Promise<void> {
    await Promise.allSettled(this.#batches);
  }

  async #attempt(jobs: Job[], handler: () => Promise<unknown>): Promise<unknown> {
    const { reached, cancel } = expiry(jobs);
    const tags = await Promise.race([this.#tags.of(jobs.map(({ id }) => id)), reached]).catch((error) => {
      cancel();
      throw error;
    });
    for (const { id } of jobs) this.#running.set(id, undefined);
    let thrown: Error | undefined;
    try {
      return await Promise.race([this.link.run([...tags.values()], handler), reached]);
    } catch (error) {
      thrown = errorOf(error);
      throw error;
    } finally {
      cancel();
      const closing = jobs.filter((job) => this.#settle(job, thrown) && tags.get(job.id)?.closesExecution);
      // Should this fail, the sweep finds them.
      await this.#tags.finish(closing.map(({ id }) => id)).catch(this.#onError);
    }
  }

  /** Counts the job's first attempt. True if it will not run again. */
  #settle({ id, retryCount, retryLimit, output }: Job, thrown: Error | undefined): boolean {
    const error = this.#running.get(id) ?? thrown;
    this.#running.delete(id);
    if (retryCount === 0) this.link.record(error);
    // A worker that died could not count its attempt.
    else if (retryCount === 1 && isDeepStrictEqual(output, EXPIRED_OUTPUT)) this.link.poller.record("failed");
    return !error || retryCount >= retryLimit;
  }
}
