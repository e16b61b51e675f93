import { objectBinding } from "./object-binding.ts";

/**
 * Wraps the bindings so that `around(call, proceed)` sees every D1 query and object call, and may count, delay or fail it.
 * `call` is `{ to: "DB", sql: [...], writes }` or `{ to: "DEPLOYMENTS" | "SHARDS" | "NOTIFIER", name, method, args }`.
 */
export function intercepted(env, around) {
  const query = (sql, proceed) =>
    around({ to: "DB", sql, writes: sql.some((text) => !/^\s*select/i.test(text)) }, proceed);
  const statement = (real, sql) => ({
    real,
    sql,
    bind: (...values) => statement(real.bind(...values), sql),
    ...Object.fromEntries(
      ["all", "raw", "run", "first"].map((method) => [method, (...args) => query([sql], () => real[method](...args))]),
    ),
  });
  const DB = {
    prepare: (sql) => statement(env.DB.prepare(sql), sql),
    batch: (statements) =>
      query(
        statements.map(({ sql }) => sql),
        () => env.DB.batch(statements.map(({ real }) => real)),
      ),
  };
  const objects = (to) =>
    objectBinding((name, method, args) =>
      around({ to, name, method, args }, async () => env[to].getByName(name)[method](...args)),
    );
  return { ...env, DB, DEPLOYMENTS: objects("DEPLOYMENTS"), SHARDS: objects("SHARDS"), NOTIFIER: objects("NOTIFIER") };
}

/** What the objects' own calls pass through. A test sets `around`, and puts `passThrough` back. */
export const passThrough = (_call, proceed) => proceed();
export const objectCalls = { around: passThrough };
