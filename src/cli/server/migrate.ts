import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { badUsage, CliError, ExitCode, messageOf } from "../errors.ts";

interface Statement {
  bind(...values: string[]): Statement;
  run(): Promise<unknown>;
  all(): Promise<{ results: Record<string, unknown>[] }>;
}

/** The part of D1 that migrating needs. */
export interface Database {
  prepare(sql: string): Statement;
  batch(statements: Statement[]): Promise<unknown>;
}

// The table that wrangler uses too, so that both agree on which migrations have been applied.
const CREATE_MIGRATIONS_TABLE = `CREATE TABLE IF NOT EXISTS d1_migrations (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  name TEXT UNIQUE,
  applied_at TIMESTAMP DEFAULT CURRENT_TIMESTAMP NOT NULL
)`;

/** Applies the folder's new migrations in order. Each commits together with its record, or not at all. */
export async function migrate(database: Database, folder: string): Promise<void> {
  await database.prepare(CREATE_MIGRATIONS_TABLE).run();
  const { results } = await database.prepare("SELECT name FROM d1_migrations").all();
  const applied = results.map(({ name }) => String(name));
  const known = readdirSync(folder)
    .filter((name) => name.endsWith(".sql"))
    .sort();

  const unknown = applied.find((name) => !known.includes(name));
  if (unknown) {
    throw badUsage(
      `The data folder was written by a newer release of Rampline (migration ${unknown}). Upgrade Rampline, or choose another folder with --data.`,
    );
  }
  for (const name of known.filter((name) => !applied.includes(name))) await apply(database, folder, name);
}

async function apply(database: Database, folder: string, name: string): Promise<void> {
  const statements = readFileSync(join(folder, name), "utf8")
    .split("--> statement-breakpoint")
    .filter((sql) => sql.trim() !== "")
    .map((sql) => database.prepare(sql));
  const record = database.prepare("INSERT INTO d1_migrations (name) VALUES (?)").bind(name);
  try {
    await database.batch([...statements, record]);
  } catch (error) {
    throw new CliError(ExitCode.unexpected, `Migration ${name} failed and was rolled back: ${messageOf(error)}`);
  }
}
