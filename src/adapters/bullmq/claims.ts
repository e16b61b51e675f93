import type { JobsOptions } from "bullmq";
import type { Lanes } from "./lanes.ts";

/** How long the claim of a producer that died keeps a job from being forwarded. */
const LEASE_MS = 30_000;
const AT_ONCE = 500;

export interface Wish {
  lane: string;
  /** The options as the caller gave them: an id that we made up needs no claim. */
  given: Pick<JobsOptions, "jobId" | "deduplication">;
}

const fieldsOf = ({ lane, given }: Wish): string[] => [lane, given.jobId ?? "", given.deduplication?.id ?? ""];

/**
 * Makes everyone who adds one id at one time use one lane, where BullMQ's own check leaves one job. Each of them still
 * adds, so a claimant that dies loses nobody's job. A claim lasts only while its add does.
 */
export class Claims {
  readonly #token = crypto.randomUUID();
  readonly #held: { lanes: Lanes; wishes: Wish[] }[] = [];

  static async during<T>(add: (claims: Claims) => Promise<T>): Promise<T> {
    const claims = new Claims();
    try {
      return await add(claims);
    } finally {
      // One that cannot be released runs out.
      await Promise.allSettled(
        claims.#held.map(({ lanes, wishes }) => lanes.store.run("release", claims.#token, ...wishes.flatMap(fieldsOf))),
      );
    }
  }

  /** Changes the lane of each wish whose id is in another lane, or on its way to one. */
  async settle(lanes: Lanes, all: Wish[]): Promise<void> {
    for (const lane of new Set(all.map(({ lane }) => lane))) await lanes.join(lane);
    const named = all.filter(({ given }) => given.jobId || given.deduplication?.id);
    for (let first = 0; first < named.length; first += AT_ONCE) {
      const wishes = named.slice(first, first + AT_ONCE);
      const chosen = await lanes.store.run("claim", this.#token, LEASE_MS, ...wishes.flatMap(fieldsOf));
      for (const [at, wish] of wishes.entries()) wish.lane = chosen[at] ?? wish.lane;
      this.#held.push({ lanes, wishes });
    }
  }
}
