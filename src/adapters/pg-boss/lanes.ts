import type Native from "pg-boss";
import { invalid } from "../../client/errors.ts";
import { quote } from "../../core/words.ts";
import { type Database, retryOnDeadlock } from "./database.ts";

/** The lanes of one queue, as PostgreSQL knows them. Nothing here needs the server. */
export class Lanes {
  readonly queue: string;
  readonly #db: Database;
  readonly #opened = new Map<string, Promise<boolean>>();

  constructor(db: Database, queue: string) {
    this.#db = db;
    this.queue = queue;
  }

  /** Creates a lane with the queue's settings, once for each process. True if that call found it missing. */
  open(lane: string): Promise<boolean> {
    const opening = this.#opened.get(lane) ?? this.#create(lane);
    this.#opened.set(lane, opening);
    opening.catch(() => this.#opened.delete(lane));
    return opening;
  }

  /** As `open`, but asks PostgreSQL again, since another process may have deleted the lane. */
  reopen(lane: string): Promise<boolean> {
    this.#opened.delete(lane);
    return this.open(lane);
  }

  /** The plain queue comes first. */
  async all(): Promise<string[]> {
    const sql = `SELECT lane FROM ${this.#db.schema}.rampline_lanes($1) lane ORDER BY lane <> $1, lane`;
    return (await this.#db.rows<{ lane: string }>(sql, [this.queue])).map(({ lane }) => lane);
  }

  /** The lane that each of these jobs is in at the moment. */
  find(ids: string[], db?: Native.Db): Promise<{ lane: string; id: string }[]> {
    const sql = `SELECT name AS lane, id FROM ${this.#jobsOfAllLanes} AND id = ANY($2::uuid[])`;
    return this.#db.rows(sql, [this.queue, ids], db);
  }

  /** Calls `act` for each lane that holds some of these jobs, and again for any job that is forwarded meanwhile. */
  async withJobs(ids: string[], db: Native.Db | undefined, act: (lane: string, ids: string[]) => Promise<void>) {
    const visited = new Map<string, Set<string>>();
    for (;;) {
      const jobs = (await this.find(ids, db)).filter(({ lane, id }) => !visited.get(lane)?.has(id));
      const lane = jobs[0]?.lane;
      if (lane === undefined) return;
      const here = jobs.filter((job) => job.lane === lane).map(({ id }) => id);
      visited.set(lane, new Set([...(visited.get(lane) ?? []), ...here]));
      await act(lane, here);
    }
  }

  async size(before: string): Promise<number> {
    const sql = `SELECT count(*)::int AS size FROM ${this.#jobsOfAllLanes} AND state < $2`;
    const [row] = await this.#db.rows<{ size: number }>(sql, [this.queue, before]);
    return row?.size ?? 0;
  }

  async purge(): Promise<void> {
    // Deletes twice, since one DELETE misses a job that is forwarded while it runs.
    const sql = `WITH gone AS (DELETE FROM ${this.#jobsOfAllLanes} AND state < 'active') SELECT`;
    for (let round = 0; round < 2; round++) await this.#db.rows(sql, [this.queue]);
  }

  /** Deletes the queue with all its lanes, or, if any holds a job, nothing. */
  async drop(): Promise<void> {
    const { schema } = this.#db;
    const sql = `
      WITH tags AS (DELETE FROM ${schema}.rampline_stamp WHERE queue = $1)
      SELECT ${schema}.delete_queue(lane) FROM unnest(ARRAY(
        SELECT name FROM ${schema}.queue WHERE name IN (SELECT * FROM ${schema}.rampline_lanes($1))
      )) lane`;
    await retryOnDeadlock(() => this.#db.rows(sql, [this.queue]));
    this.#opened.clear();
  }

  get #jobsOfAllLanes(): string {
    return `${this.#db.schema}.job WHERE name IN (SELECT * FROM ${this.#db.schema}.rampline_lanes($1))`;
  }

  async #create(lane: string): Promise<boolean> {
    const sql = `SELECT ${this.#db.schema}.rampline_open_lane($1, $2) AS result`;
    const [row] = await retryOnDeadlock(() => this.#db.rows<{ result: string }>(sql, [this.queue, lane]));
    if (row?.result === "no queue") throw invalid(`There is no queue ${quote(this.queue)}. Call createQueue() first.`);
    return row?.result === "made";
  }
}
