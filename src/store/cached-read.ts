import type { Clock } from "./clock.ts";

/** How long a request waits for a read before it makes do with what is cached. */
const PATIENCE_MS = 2000;
const COLD_PATIENCE_MS = 10_000;
/** A read that takes longer than this is taken for dead, and another request may start one. */
const LEASE_MS = 1000;
const RETRY_MS = 1000;
const RECHECK_MS = 3;

export interface Demand {
  /** The value must come from a read that began after this time. */
  after: number;
  /** That read must also have begun after this sequence number. */
  afterSeq: number;
  /** Try even if reads are failing. */
  insist: boolean;
}

export interface ReadContext {
  clock: Clock;
  /** A counter that orders events, since a Worker's clock stands still between I/O. */
  nextSeq(): number;
  /** Keeps a read going after its request has been answered. */
  keepAlive(work: Promise<unknown>): void;
}

/**
 * One cached value, read by one request at a time. It holds no promise: a promise dies with the request that made it,
 * and would hang everyone who awaited it. Other requests wait on their own timers.
 */
export class CachedRead<T> {
  value: T | undefined;
  readAt = Number.NEGATIVE_INFINITY;
  readSeq = 0;
  /** Reads begun before this sequence number are out of date. */
  changedSeq = 0;
  /** Why the last read failed. */
  failure: unknown;
  #failing = false;
  #busyUntil = Number.NEGATIVE_INFINITY;

  get isCurrent(): boolean {
    return this.readSeq > this.changedSeq;
  }

  /** Returns whether the value now meets the demand. */
  async fill(demand: Demand, context: ReadContext, read: () => Promise<T>): Promise<boolean> {
    const { clock } = context;
    const isMet = (): boolean => this.readSeq > demand.afterSeq && this.readAt > demand.after;
    const deadline = clock.now() + (this.value === undefined ? COLD_PATIENCE_MS : PATIENCE_MS);
    const mustTry = demand.insist || this.value === undefined;
    let tried = false;
    while (!isMet()) {
      const now = clock.now();
      const isFree = now >= this.#busyUntil || (this.#failing && mustTry);
      if (now >= deadline || (this.#failing && (tried || !isFree))) return false;
      if (isFree) {
        tried = true;
        const reading = this.#read(context, read);
        context.keepAlive(reading);
        if ((await clock.within(deadline - now, reading)) === undefined) this.#fail(clock, new Error("D1 is slow"));
      } else {
        await clock.sleep(RECHECK_MS);
      }
    }
    return true;
  }

  async #read({ clock, nextSeq }: ReadContext, read: () => Promise<T>): Promise<true> {
    const [readAt, readSeq] = [clock.now(), nextSeq()];
    // An old failure says nothing of D1 now, so other requests wait for this read and do not give up.
    if (readAt >= this.#busyUntil + RETRY_MS) this.#failing = false;
    this.#busyUntil = readAt + LEASE_MS;
    try {
      const value = await read();
      if (readSeq > this.readSeq) {
        this.value = value;
        this.readAt = readAt;
        this.readSeq = readSeq;
        this.#failing = false;
        this.#busyUntil = Number.NEGATIVE_INFINITY;
      }
    } catch (error) {
      if (readSeq > this.readSeq) this.#fail(clock, error);
    }
    return true;
  }

  #fail(clock: Clock, error: unknown): void {
    this.failure = error;
    this.#failing = true;
    this.#busyUntil = clock.now() + RETRY_MS;
  }
}
