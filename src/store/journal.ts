import { and, asc, desc, eq, gte, lte, max, or, type SQL } from "drizzle-orm";
import { absentDeployment } from "../core/deployment/deployment.ts";
import type { Change, ChangeDetails, Snapshot } from "../core/stored/history.ts";
import type { Author } from "../core/stored/values.ts";
import type { Database, Statement } from "./database.ts";
import { unfinishedImports, unlessImporting } from "./import-gate.ts";
import { changes } from "./schema.ts";

/** Whose changes these are. An empty deployment is the namespace itself; an empty namespace is the server. */
export interface Subject {
  namespace: string;
  deployment: string;
}

export interface JournalEntry extends Subject {
  sequence: number;
  stamp: string;
}

export const newStamp = (): string => crypto.randomUUID().slice(0, 13);

export const ofSubject = ({ namespace, deployment }: Subject): SQL | undefined =>
  and(eq(changes.namespace, namespace), eq(changes.deployment, deployment));

/** `stamp` may be SQL that gives NULL, which fails the batch. Limits on counts are guarded that way. */
export function insertChange(db: Database, subject: Subject, change: Change, stamp: string | SQL): Statement {
  const { revision } = change.after.routing;
  const isRevision = revision > change.before.routing.revision;
  return db
    .insert(changes)
    .values({ ...subject, ...change, stamp: unlessImporting(stamp), revision: isRevision ? revision : null });
}

/** Records a change to the keys or to a namespace's own settings. It belongs to no deployment, and so has no routing. */
export function insertSettingsChange(
  db: Database,
  subject: Subject,
  base: Author & Pick<Change, "number" | "time" | "kind">,
  {
    before,
    after,
    details = {},
  }: { before?: Partial<Snapshot>; after?: Partial<Snapshot>; details?: ChangeDetails } = {},
): Statement {
  const { routing } = absentDeployment("");
  return insertChange(
    db,
    subject,
    { ...base, before: { routing, ...before }, after: { routing, ...after }, details },
    newStamp(),
  );
}

export async function nextNumber(db: Database, subject: Subject): Promise<number> {
  const [row] = await db
    .select({ last: max(changes.number) })
    .from(changes)
    .where(ofSubject(subject));
  return (row?.last ?? 0) + 1;
}

const ENTRY = {
  sequence: changes.sequence,
  stamp: changes.stamp,
  namespace: changes.namespace,
  deployment: changes.deployment,
};

export const entriesFrom = (db: Database, sequence: number, limit: number): Promise<JournalEntry[]> =>
  db.select(ENTRY).from(changes).where(gte(changes.sequence, sequence)).orderBy(asc(changes.sequence)).limit(limit);

const newest = (db: Database) => db.select(ENTRY).from(changes).orderBy(desc(changes.sequence)).limit(1);

export const lastEntry = async (db: Database): Promise<JournalEntry | undefined> => (await newest(db))[0];

/** The journal's last entry. There is none to follow from during an import, which fills the journal out of turn. */
export async function journalEnd(db: Database): Promise<{ last: JournalEntry | undefined; importing: boolean }> {
  const [[last], unfinished] = await db.batch([newest(db), unfinishedImports(db)]);
  return unfinished.length > 0 ? { last: undefined, importing: true } : { last, importing: false };
}

/** A place in the journal that can be found again after a restore. */
export interface Bookmark {
  sequence: number;
  stamp: string;
  time: number;
}

export async function bookmarkEnd(db: Database): Promise<Bookmark | undefined> {
  const { sequence, stamp, time } = changes;
  const [last] = await db.select({ sequence, stamp, time }).from(changes).orderBy(desc(sequence)).limit(1);
  return last;
}

/** The bookmark's own sequence, or if a restore took that change away, the last one that came no later. */
export async function sequenceAt(db: Database, { sequence, stamp, time }: Bookmark): Promise<number> {
  const [found] = await db
    .select({ sequence: changes.sequence })
    .from(changes)
    .where(and(lte(changes.sequence, sequence), or(eq(changes.stamp, stamp), lte(changes.time, time))))
    .orderBy(desc(changes.sequence))
    .limit(1);
  return found?.sequence ?? 0;
}
