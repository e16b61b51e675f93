import { eq } from "drizzle-orm";
import { serverAuthor } from "../core/deployment/history.ts";
import {
  type OptionsPatch,
  optionLevels,
  patchOptions,
  type ResolvedOptions,
  resolveOptions,
  sameOptions,
} from "../core/options.ts";
import type { RequestKey } from "../core/request-key.ts";
import type { NamespaceSettings } from "../core/stored/server.ts";
import type { Author } from "../core/stored/values.ts";
import { commit, type Database, untilCommitted } from "./database.ts";
import { insertChange, newStamp, nextNumber, settingsChange } from "./journal.ts";
import { findReceipt, receiptStatements } from "./receipts.ts";
import { namespaces } from "./schema.ts";

export const DEFAULT_SETTINGS: NamespaceSettings = { options: {}, shardCount: null };

/** How a write is attributed and made safe to retry. */
export interface Write {
  author: Author;
  key?: RequestKey;
}

export async function loadNamespace(db: Database, name: string): Promise<NamespaceSettings> {
  const [row] = await db.select().from(namespaces).where(eq(namespaces.name, name));
  return row ?? DEFAULT_SETTINGS;
}

export function setNamespaceOptions(
  db: Database,
  namespace: string,
  patch: OptionsPatch,
  { author, key }: Write,
  now: number,
): Promise<ResolvedOptions> {
  const subject = { namespace, deployment: "" };
  return untilCommitted(async () => {
    const earlier = await findReceipt<ResolvedOptions>(db, key);
    if (earlier) return earlier;
    // The number is read first, so a change that lands between the two reads trips the fence.
    const number = await nextNumber(db, subject);
    const before = (await loadNamespace(db, namespace)).options;
    const options = patchOptions(before, patch);
    const answer = resolveOptions(optionLevels(options));
    const change = settingsChange(
      { ...author, number, time: now, kind: "SET_OPTIONS" },
      { before: { options: before }, after: { options } },
    );
    const writes = [
      insertChange(db, subject, change, newStamp()),
      db
        .insert(namespaces)
        .values({ name: namespace, options })
        .onConflictDoUpdate({ target: namespaces.name, set: { options } }),
    ];
    const statements = [...(sameOptions(before, options) ? [] : writes), ...receiptStatements(db, key, answer, now)];
    return (await commit(db, statements)) ? answer : undefined;
  });
}

/** The namespace's count of shards, which is fixed by the first caller. */
export function ensureShardCount(db: Database, namespace: string, shardCount: number, now: number): Promise<number> {
  const subject = { namespace, deployment: "" };
  return untilCommitted(async () => {
    const number = await nextNumber(db, subject);
    const recorded = (await loadNamespace(db, namespace)).shardCount;
    if (recorded !== null) return recorded;
    const author = serverAuthor(`Executions are kept in ${shardCount} shards.`);
    const stored = await commit(db, [
      insertChange(
        db,
        subject,
        settingsChange({ ...author, number, time: now, kind: "SET_SHARD_COUNT" }, {}),
        newStamp(),
      ),
      db
        .insert(namespaces)
        .values({ name: namespace, options: {}, shardCount })
        .onConflictDoUpdate({ target: namespaces.name, set: { shardCount } }),
    ]);
    return stored ? shardCount : undefined;
  });
}
