import { z } from "zod";
import type { ExportAnswer } from "../../contract/backup.ts";
import { Refusal, unwrap } from "../../core/refusal.ts";
import type { TableKind } from "../../core/stored/backup.ts";
import { BACKUP_PAGE } from "../../core/stored/backup.ts";
import { deploymentStub, type Env, shardStub } from "../../objects/env.ts";
import { type Database, openDatabase } from "../../store/database.ts";
import { importUnderWay, unfinishedImports } from "../../store/import-gate.ts";
import { lastEntry } from "../../store/journal.ts";
import { deploymentsAfter, shardedNamespaceAfter, tablePage } from "./read-tables.ts";

/** Rows of these tables are updated in place, so an export starts again if a change comes while it reads them. */
const CONFIGURATION = ["namespace", "deployment", "version", "queue", "key"] as const satisfies TableKind[];
const SECTIONS = [...CONFIGURATION, "change", "webhook", "fleets", "shards"] as const;

/** A chunk is one query and one call at most, which keeps a page inside the free plan's 50 queries. */
const MOST_CHUNKS = 30;

const place = z.int().min(0);

export const ExportCursor = z.strictObject({
  /** The last change when the export began. */
  head: z.strictObject({ sequence: place, stamp: z.string() }),
  section: place.max(SECTIONS.length - 1),
  /** The last row of the section's table that is done. */
  after: place,
  inFleet: z.string().optional(),
  shard: place.optional(),
  inShard: z.strictObject({ row: place, watch: place }).optional(),
});
export type ExportCursor = z.infer<typeof ExportCursor>;

type Records = ExportAnswer["records"];
type Place = Omit<ExportCursor, "head" | "section">;

/** With no `next`, the section is done. */
interface Chunk {
  records: Records;
  next?: Place;
}

async function tableChunk(db: Database, kind: TableKind, { after, head }: ExportCursor): Promise<Chunk> {
  const rows = await tablePage(db, kind, after, head.sequence);
  const last = rows.at(-1);
  return { records: rows.map(({ row }) => ({ kind, row })), next: last && { after: last.place } };
}

async function fleetChunk(env: Env, db: Database, { after, inFleet }: Place): Promise<Chunk> {
  const [found] = await deploymentsAfter(db, after, 1);
  if (!found) return { records: [] };
  const { records, next } = unwrap(await deploymentStub(env, found.address).exportFleet(found.address, inFleet));
  return { records, next: next === undefined ? { after: found.place } : { after, inFleet: next } };
}

async function shardChunk(env: Env, db: Database, { after, shard = 0, inShard }: Place): Promise<Chunk> {
  const found = await shardedNamespaceAfter(db, after);
  if (!found) return { records: [] };
  if (shard >= found.shardCount) return { records: [], next: { after: found.place } };
  const address = { namespace: found.namespace, shard };
  const { records, next } = unwrap(await shardStub(env, address).exportPage(address, inShard));
  return { records, next: next ? { after, shard, inShard: next } : { after, shard: shard + 1 } };
}

async function headOf(db: Database): Promise<ExportCursor["head"]> {
  const { sequence = 0, stamp = "" } = (await lastEntry(db)) ?? {};
  return { sequence, stamp };
}

async function checkUnchanged(db: Database, { sequence, stamp }: ExportCursor["head"]): Promise<void> {
  const now = await headOf(db);
  if (now.sequence === sequence && now.stamp === stamp) return;
  throw new Refusal("STALE_CONFLICT_TOKEN", "The configuration changed while it was read.", {
    action: "RETRY",
    advice: "Start the export again",
  });
}

export async function exportPage(env: Env, from?: ExportCursor): Promise<{ records: Records; next?: ExportCursor }> {
  const db = openDatabase(env.DB);
  if (!from && (await unfinishedImports(db)).length > 0) throw importUnderWay();
  let cursor: ExportCursor = from ?? { head: await headOf(db), section: 0, after: 0 };
  const records: Records = [];
  for (let [chunks, size] = [0, 0]; chunks < MOST_CHUNKS && size < BACKUP_PAGE.characters; chunks++) {
    const { head, section } = cursor;
    const name = SECTIONS[section];
    if (!name) break;
    const chunk = await (name === "fleets"
      ? fleetChunk(env, db, cursor)
      : name === "shards"
        ? shardChunk(env, db, cursor)
        : tableChunk(db, name, cursor));
    if (!chunk.next && section === CONFIGURATION.length - 1) await checkUnchanged(db, head);
    records.push(...chunk.records);
    size += JSON.stringify(chunk.records).length;
    cursor = chunk.next ? { head, section, ...chunk.next } : { head, section: section + 1, after: 0 };
  }
  return { records, next: cursor.section < SECTIONS.length ? cursor : undefined };
}
