import type { Backlog } from "../../core/stored/fleet.ts";
import type { Broker, IdleTask, RoutingTag } from "../shared/broker.ts";
import type { Database } from "./database.ts";
import type { Lanes } from "./lanes.ts";
import { TAG_JSON } from "./tags.ts";

const PAGE = 500;
const IDLE = "(state < 'active' OR (state = 'active' AND started_on + expire_in < now()))";
const KEPT = `id, priority, data, retry_limit, retry_count, retry_delay, retry_backoff, start_after, started_on,
  singleton_key, singleton_on, expire_in, created_on, completed_on, keep_until, dead_letter, policy`;

/** What pg-boss's maintenance leaves on a job whose worker died. */
export const EXPIRED_OUTPUT = { value: { message: "job failed by timeout in active state" } };
/** It differs, so that the build which takes the job over is not blamed. */
const RESCUED_OUTPUT = { value: { message: "job failed by timeout in another lane" } };

export class PostgresBroker implements Broker {
  readonly #db: Database;
  readonly #lanes: Lanes;

  constructor(db: Database, lanes: Lanes) {
    this.#db = db;
    this.#lanes = lanes;
  }

  async count(lane: string): Promise<Backlog> {
    const sql = `
      SELECT count(*) FILTER (WHERE state < 'active' AND start_after <= now())::int AS ready,
        count(*) FILTER (WHERE state = 'active')::int AS running,
        count(*) FILTER (WHERE state < 'active' AND start_after > now())::int AS delayed,
        0 AS blocked
      FROM ${this.#db.schema}.job WHERE name = $1 AND state < 'completed'`;
    const [backlog] = await this.#db.rows<Backlog>(sql, [lane]);
    if (!backlog) throw new Error("PostgreSQL gave no count. Check the db that was given to PgBoss.");
    return backlog;
  }

  async *idleTasks(lane: string): AsyncIterable<IdleTask[]> {
    const { schema } = this.#db;
    // A lookup for each job, since a join may read every tag for each page.
    const sql = `
      SELECT id, (SELECT ${TAG_JSON} FROM ${schema}.rampline_stamp s WHERE s.queue = $1 AND s.id = page.id) AS tag
      FROM (
        SELECT id FROM ${schema}.job WHERE name = $2 AND ${IDLE} AND ($3::uuid IS NULL OR id > $3)
        ORDER BY id LIMIT ${PAGE}
      ) page ORDER BY id`;
    let after: string | undefined;
    do {
      const values = [this.#lanes.queue, lane, after ?? null];
      const rows = await this.#db.rows<{ id: string; tag: RoutingTag | null }>(sql, values);
      yield rows.map(({ id, tag }) => ({ id, key: id, ...tag }));
      after = rows[PAGE - 1]?.id;
    } while (after !== undefined);
  }

  /** A job that the target's policy has no room for stays where it is. */
  move({ id }: IdleTask, from: string, to: string): Promise<boolean> {
    return this.#transfer(id, from, to, { admitted: "true", removed: "copied" });
  }

  /** A tick is a new job, so it is dropped if any lane holds its twin, as pg-boss would drop it. */
  deliverTick(id: string, from: string, to: string): Promise<boolean> {
    const { schema } = this.#db;
    const queue = `(SELECT queue FROM ${schema}.rampline_lane WHERE lane = $2)`;
    const admitted = `${schema}.rampline_admits(${queue}, $2, id, singleton_key, singleton_on, policy)`;
    return this.#transfer(id, from, to, { admitted, removed: "taken" });
  }

  async oweClose(executionId: string): Promise<void> {
    const sql = `INSERT INTO ${this.#db.schema}.rampline_close VALUES ($1, $2) ON CONFLICT DO NOTHING`;
    await this.#db.rows(sql, [this.#lanes.queue, executionId]);
  }

  async owedCloses(limit: number): Promise<string[]> {
    const sql = `SELECT execution_id AS id FROM ${this.#db.schema}.rampline_close WHERE queue = $1 LIMIT $2`;
    return (await this.#db.rows<{ id: string }>(sql, [this.#lanes.queue, limit])).map(({ id }) => id);
  }

  async settleCloses(executionIds: string[]): Promise<void> {
    const sql = `DELETE FROM ${this.#db.schema}.rampline_close WHERE queue = $1 AND execution_id = ANY($2)`;
    await this.#db.rows(sql, [this.#lanes.queue, executionIds]);
  }

  /** An expired job with no retry left goes over as it is, for pg-boss to fail and send to its dead letter queue. */
  async #transfer(id: string, from: string, to: string, rule: { admitted: string; removed: "copied" | "taken" }) {
    const job = `${this.#db.schema}.job`;
    const sql = `
      WITH taken AS (SELECT * FROM ${job} WHERE id = $1 AND name = $2 AND ${IDLE} FOR UPDATE SKIP LOCKED),
      copied AS (
        INSERT INTO ${job} (name, state, output, ${KEPT})
        SELECT $3,
          CASE WHEN state = 'active' AND retry_count < retry_limit THEN 'retry' ELSE state END,
          CASE WHEN state = 'active' OR output = $4::jsonb THEN $5::jsonb ELSE output END,
          ${KEPT}
        FROM taken WHERE ${rule.admitted}
        ON CONFLICT DO NOTHING RETURNING id
      )
      DELETE FROM ${job} WHERE name = $2 AND id IN (SELECT id FROM ${rule.removed}) RETURNING id`;
    await this.#lanes.open(to);
    try {
      return (await this.#db.rows(sql, [id, from, to, EXPIRED_OUTPUT, RESCUED_OUTPUT])).length > 0;
    } catch (error) {
      if (await this.#lanes.reopen(to)) return false;
      throw error;
    }
  }
}
