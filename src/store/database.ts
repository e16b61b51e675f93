import { type SQL, sql } from "drizzle-orm";
import type { BatchItem } from "drizzle-orm/batch";
import { type DrizzleD1Database, drizzle } from "drizzle-orm/d1";
import { Refusal } from "../core/refusal.ts";
import { importUnderWay, unfinishedImports } from "./import-gate.ts";

export type Database = DrizzleD1Database;
export type Statement = BatchItem<"sqlite">;

export const openDatabase = (binding: D1Database): Database => drizzle(binding);

/** A list for `IN`, as one bound value: a statement takes 100 at most. */
export const listOf = (values: readonly (string | number)[]): SQL =>
  sql`(SELECT value FROM json_each(${JSON.stringify(values)}))`;

function textOf(error: unknown): string {
  if (!(error instanceof Error)) return String(error);
  // Drizzle's own message quotes the bound values, and a user's text must not decide what kind of fault this is.
  return error.cause === undefined ? error.message : textOf(error.cause);
}

/** Runs the statements as one transaction. False means that another writer came first, and nothing was written. */
export async function tryBatch(db: Database, [first, ...rest]: readonly Statement[]): Promise<boolean> {
  try {
    if (first) await db.batch([first, ...rest]);
    return true;
  } catch (error) {
    if (/constraint failed/i.test(textOf(error))) return false;
    throw error;
  }
}

/** As `tryBatch`, but it throws if the batch failed because an import is under way. */
export async function commit(db: Database, statements: readonly Statement[]): Promise<boolean> {
  if (await tryBatch(db, statements)) return true;
  if ((await unfinishedImports(db)).length > 0) throw importUnderWay();
  return false;
}

const MOST_ATTEMPTS = 60;

/** Repeats a read, decide and commit for as long as it returns `undefined`, which says that it lost a race. */
export async function untilCommitted<T>(attempt: () => Promise<T | undefined>): Promise<T> {
  for (let count = 0; count < MOST_ATTEMPTS; count++) {
    const result = await attempt();
    if (result !== undefined) return result;
  }
  throw new Refusal(
    "STORAGE_UNAVAILABLE",
    "Too many changes arrived at once, and this one was not made. Send it again.",
  );
}

/** D1 and Durable Objects give their errors no codes, so only the text tells one fault from another. */
function outageOf(text: string): string {
  if (/free tier/.test(text)) {
    return "This Cloudflare account has used up an allowance of the Free plan. Move to Workers Paid, or wait until 00:00 UTC, and retry with the same requestId.";
  }
  if (/maximum (DB size|account storage)|database or disk is full/.test(text)) {
    return "Storage is full. Free some disk, or on Cloudflare see Limits in docs/deploying.md, and retry with the same requestId.";
  }
  return "Storage did not answer, so a write may or may not have taken effect. Retry with the same requestId.";
}

/** What to tell a caller about any error. One that is no refusal is logged. */
export function asRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  const text = textOf(error);
  if (/no such (table|column)|has no column named/.test(text)) {
    return new Refusal(
      "SCHEMA_MISSING",
      "The database lacks Rampline's migrations. Run `npm run deploy` (or `rampline deploy`), or `wrangler d1 migrations apply DB --remote`.",
    );
  }
  console.error(`Rampline could not finish a request: ${text}`);
  if (/string or blob too big/.test(text)) {
    return new Refusal(
      "TOO_LARGE",
      "This needs a row larger than the 2 MB that storage takes. Use fewer or shorter names.",
    );
  }
  return new Refusal("STORAGE_UNAVAILABLE", outageOf(text));
}
