import type Native from "pg-boss";
import { invalid } from "../../client/errors.ts";
import type { RoutingTag } from "../shared/broker.ts";
import type { Database } from "./database.ts";

const END_OF_INSERT = /ON CONFLICT DO NOTHING\s+RETURNING id\s*$/;

/** A row of `rampline_stamp s` as a RoutingTag. */
export const TAG_JSON =
  "jsonb_strip_nulls(jsonb_build_object('key', s.key, 'executionId', s.execution_id, 'closesExecution', s.closes))";

/** The tags of one queue's jobs. They are kept by job id, so a move leaves them alone. */
export class RoutingTags {
  readonly #db: Database;
  readonly #queue: string;

  constructor(db: Database, queue: string) {
    this.#db = db;
    this.#queue = queue;
  }

  /** A `db` for pg-boss's `send`. It extends the INSERT to reject a duplicate in another lane and to write the tag. */
  taggingDb(tag: RoutingTag, hasOwnId: boolean, db?: Native.Db): Native.Db {
    const { schema } = this.#db;
    const executeSql = async (insert: string, values: unknown[]) => {
      if (!END_OF_INSERT.test(insert)) throw invalid("rampline/pg-boss needs pg-boss 10. Install pg-boss@10.");
      const [queue, key, executionId, closes] = [1, 2, 3, 4].map((at) => `$${values.length + at}`);
      const id = hasOwnId ? "j.id" : "NULL";
      const sql = `
        WITH sent AS (
          ${insert.replace(END_OF_INSERT, "")}
          WHERE ${schema}.rampline_admits(${queue}, j.name, ${id}, j.singleton_key, j.singleton_on, q.policy)
          ON CONFLICT DO NOTHING RETURNING id
        )
        INSERT INTO ${schema}.rampline_stamp (queue, id, key, execution_id, closes)
        SELECT ${queue}, id, ${key}, ${executionId}, ${closes} FROM sent
        ON CONFLICT (queue, id) DO UPDATE SET (key, execution_id, closes, stamped_on) =
          (EXCLUDED.key, EXCLUDED.execution_id, EXCLUDED.closes, EXCLUDED.stamped_on)
        RETURNING id`;
      const added = [this.#queue, tag.key, tag.executionId ?? null, Boolean(tag.closesExecution)];
      return { rows: await this.#db.rows(sql, [...values, ...added], db) };
    };
    return { executeSql };
  }

  async read(ids: string[]): Promise<Map<string, RoutingTag>> {
    const sql = `
      SELECT id, ${TAG_JSON} AS tag FROM ${this.#db.schema}.rampline_stamp s
      WHERE queue = $1 AND id = ANY($2::uuid[])`;
    const rows = await this.#db.rows<{ id: string; tag: RoutingTag }>(sql, [this.#queue, ids]);
    return new Map(rows.map(({ id, tag }) => [id, tag]));
  }

  /** Saves these ended jobs' executions as owed closes: once for each job, since an execution's id may be reused. */
  async oweCloses(ids: string[]): Promise<void> {
    if (ids.length > 0) await this.#oweClosesWhere("id = ANY($2::uuid[])", [ids]);
  }

  /** Marks for closing the executions of jobs that ended outside a `Consumer`, and deletes the tags of jobs that are gone. */
  async sweep(): Promise<void> {
    const { schema } = this.#db;
    const job = `SELECT FROM ${schema}.rampline_lanes($1) lane JOIN ${schema}.job j ON j.name = lane WHERE j.id = s.id`;
    await this.#oweClosesWhere(`EXISTS (${job} AND j.state IN ('completed', 'failed'))`, []);
    // Matching on stamped_on keeps a tag that a new job with the same id writes meanwhile.
    const sql = `
      DELETE FROM ${schema}.rampline_stamp WHERE queue = $1 AND (id, stamped_on) IN (
        SELECT id, stamped_on FROM ${schema}.rampline_stamp s WHERE queue = $1 AND NOT EXISTS (${job})
      )`;
    await this.#db.rows(sql, [this.#queue]);
  }

  async #oweClosesWhere(condition: string, values: unknown[]): Promise<void> {
    const { schema } = this.#db;
    const sql = `
      WITH ended AS (
        UPDATE ${schema}.rampline_stamp s SET closes = false WHERE queue = $1 AND closes AND ${condition}
        RETURNING queue, execution_id
      )
      INSERT INTO ${schema}.rampline_close SELECT * FROM ended ON CONFLICT DO NOTHING`;
    await this.#db.rows(sql, [this.#queue, ...values]);
  }
}
