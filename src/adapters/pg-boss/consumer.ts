import { isDeepStrictEqual } from "node:util";
import type Native from "pg-boss";
import type { WorkerLink } from "../shared/link.ts";
import { EXPIRED_OUTPUT } from "./broker.ts";
import type { RoutingTags } from "./tags.ts";

type Job = Native.JobWithMetadata<unknown>;

const errorOf = (thrown: unknown): Error => (thrown instanceof Error ? thrown : new Error(String(thrown)));

/** pg-boss times a handler out without telling it. This timer has the same limit and fires first, so we see it too. */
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
    const batch = this.#runBatch(jobs, handler);
    this.#batches.add(batch);
    return await batch.finally(() => this.#batches.delete(batch));
  }

  noteFailed(ids: string[], reason: unknown): void {
    for (const id of ids) if (this.#running.has(id)) this.#running.set(id, errorOf(reason));
  }

  async idle(): Promise<void> {
    await Promise.allSettled(this.#batches);
  }

  async #runBatch(jobs: Job[], handler: () => Promise<unknown>): Promise<unknown> {
    const { reached, cancel } = expiry(jobs);
    const tags = await Promise.race([this.#tags.read(jobs.map(({ id }) => id)), reached]).catch((error) => {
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
      const closing = jobs.filter((job) => this.#recordAttempt(job, thrown) && tags.get(job.id)?.closesExecution);
      // If this write fails, `RoutingTags.sweep` finds the ended jobs later and owes their closes.
      await this.#tags.oweCloses(closing.map(({ id }) => id)).catch(this.#onError);
    }
  }

  /** Counts the job's first attempt. True if it will not run again. */
  #recordAttempt({ id, retryCount, retryLimit, output }: Job, thrown: Error | undefined): boolean {
    const error = this.#running.get(id) ?? thrown;
    this.#running.delete(id);
    if (retryCount === 0) this.link.record(error);
    // The first attempt expired because its worker died, so that failure has not been counted yet.
    else if (retryCount === 1 && isDeepStrictEqual(output, EXPIRED_OUTPUT)) this.link.poller.record("failed");
    return !error || retryCount >= retryLimit;
  }
}
