import type { JobsOptions } from "bullmq";
import type { Lanes } from "./lanes.ts";

/** A claim expires after this long, in case its producer died. Until then its job cannot be forwarded. */
const LEASE_MS = 30_000;
const CLAIMS_PER_CALL = 500;

export interface LaneRequest {
  lane: string;
  /** The options as the caller gave them. A job id that the adapter generated is unique, and needs no claim. */
  given: Pick<JobsOptions, "jobId" | "deduplication">;
}

const fieldsOf = ({ lane, given }: LaneRequest): string[] => [lane, given.jobId ?? "", given.deduplication?.id ?? ""];

/**
 * BullMQ drops a duplicate job id or deduplication id only within one queue. So while a producer adds a job it claims
 * the id for a lane, and others who add that id use the same lane. They still add, in case the first producer dies.
 */
export class Claims {
  readonly #token = crypto.randomUUID();
  readonly #held: { lanes: Lanes; requests: LaneRequest[] }[] = [];

  static async during<T>(add: (claims: Claims) => Promise<T>): Promise<T> {
    const claims = new Claims();
    try {
      return await add(claims);
    } finally {
      // A failed release is ignored: the claim expires after `LEASE_MS`.
      await Promise.allSettled(
        claims.#held.map(({ lanes, requests }) =>
          lanes.store.run("release", claims.#token, ...requests.flatMap(fieldsOf)),
        ),
      );
    }
  }

  /** Claims each request's ids. If a lane already holds or has claimed one, `request.lane` is changed to that lane. */
  async settle(lanes: Lanes, all: LaneRequest[]): Promise<void> {
    for (const lane of new Set(all.map(({ lane }) => lane))) await lanes.register(lane);
    const withIds = all.filter(({ given }) => given.jobId || given.deduplication?.id);
    for (let first = 0; first < withIds.length; first += CLAIMS_PER_CALL) {
      const requests = withIds.slice(first, first + CLAIMS_PER_CALL);
      const chosen = await lanes.store.run("claim", this.#token, LEASE_MS, ...requests.flatMap(fieldsOf));
      for (const [at, request] of requests.entries()) request.lane = chosen[at] ?? request.lane;
      this.#held.push({ lanes, requests });
    }
  }
}
