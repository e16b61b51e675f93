import { asc, count, eq } from "drizzle-orm";
import type { ChangeKind } from "../core/deployment/history.ts";
import { LIMITS } from "../core/limits.ts";
import { Refusal } from "../core/refusal.ts";
import type { ApiKey } from "../core/stored/server.ts";
import type { Author } from "../core/stored/values.ts";
import { quote } from "../core/words.ts";
import { commit, type Database, type Statement, untilCommitted } from "./database.ts";
import { insertChange, newStamp, nextNumber, ofSubject, settingsChange } from "./journal.ts";
import type { Write } from "./namespaces.ts";
import { findReceipt, receiptStatements } from "./receipts.ts";
import { apiKeys, changes } from "./schema.ts";

const SERVER = { namespace: "", deployment: "" };

export async function loadKeys(db: Database): Promise<Map<string, ApiKey>> {
  const rows = await db.select().from(apiKeys).orderBy(asc(apiKeys.name), asc(apiKeys.id));
  return new Map(rows.map(({ tokenHash, ...key }) => [tokenHash, key]));
}

function journal(
  db: Database,
  kind: ChangeKind,
  keyId: string,
  author: Author,
  number: number,
  time: number,
): Statement {
  return insertChange(
    db,
    SERVER,
    settingsChange({ ...author, number, time, kind }, { details: { keyId } }),
    newStamp(),
  );
}

/** Returns the key that this request made, which on a repeat is the earlier one. */
export function createKey(db: Database, apiKey: ApiKey, tokenHash: string, { author, key }: Write): Promise<ApiKey> {
  return untilCommitted(async () => {
    const earlier = await findReceipt<ApiKey>(db, key);
    if (earlier) return earlier;
    const number = await nextNumber(db, SERVER);
    const [existing] = await db.select({ count: count() }).from(apiKeys);
    if ((existing?.count ?? 0) >= LIMITS.keys) {
      throw new Refusal("LIMIT_REACHED", `There are ${LIMITS.keys} API keys, which is the limit. Revoke one first.`);
    }
    const statements = [
      journal(db, "CREATE_KEY", apiKey.id, author, number, apiKey.createdAt),
      db.insert(apiKeys).values({ ...apiKey, tokenHash }),
      ...receiptStatements(db, key, apiKey, apiKey.createdAt),
    ];
    return (await commit(db, statements)) ? apiKey : undefined;
  });
}

/** A repeat succeeds, but an id that never existed is refused: a typing slip must not pass for a revocation. */
async function checkOnceExisted(db: Database, id: string): Promise<void> {
  const history = await db.select({ details: changes.details }).from(changes).where(ofSubject(SERVER));
  if (history.some(({ details }) => details.keyId === id)) return;
  throw new Refusal("KEY_NOT_FOUND", `There is no key with id ${quote(id)}. List the keys to find its id.`);
}

export async function revokeKey(
  db: Database,
  id: string,
  { author, key }: Write,
  dryRun: boolean,
  now: number,
): Promise<void> {
  await untilCommitted(async () => {
    if (!dryRun && (await findReceipt<true>(db, key))) return true;
    const number = await nextNumber(db, SERVER);
    const [found] = await db.select({ id: apiKeys.id }).from(apiKeys).where(eq(apiKeys.id, id));
    if (!found) await checkOnceExisted(db, id);
    if (!found || dryRun) return true;
    const statements = [
      journal(db, "REVOKE_KEY", id, author, number, now),
      db.delete(apiKeys).where(eq(apiKeys.id, id)),
      ...receiptStatements(db, key, true, now),
    ];
    return (await commit(db, statements)) || undefined;
  });
}
