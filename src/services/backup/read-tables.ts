import { and, getTableColumns, isNotNull, lte, sql } from "drizzle-orm";
import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { DeploymentAddress } from "../../core/deployment/deployment.ts";
import type { TableKind } from "../../core/stored/backup.ts";
import type { Database } from "../../store/database.ts";
import { inPageAfter } from "../../store/row-pages.ts";
import { changes, deployments, namespaces } from "../../store/schema.ts";
import { TABLES } from "./tables.ts";

const place = sql<number>`rowid`;

/** History is read as far as the change `through`. */
export function tablePage(
  db: Database,
  kind: TableKind,
  after: number,
  through: number,
): Promise<{ place: number; row: object }[]> {
  const table: SQLiteTable = TABLES[kind];
  return db
    .select({ place, row: getTableColumns(table) })
    .from(table)
    .where(inPageAfter(table, after, kind === "change" ? lte(changes.sequence, through) : undefined))
    .orderBy(place);
}

/** Includes deleted deployments, whose cascade may be unfinished. */
export const deploymentsAfter = (
  db: Database,
  after: number,
  limit: number,
): Promise<{ place: number; address: DeploymentAddress }[]> =>
  db
    .select({ place, address: { namespace: deployments.namespace, deploymentName: deployments.name } })
    .from(deployments)
    .where(sql`rowid > ${after}`)
    .orderBy(place)
    .limit(limit);

export async function shardedNamespaceAfter(
  db: Database,
  after: number,
): Promise<{ place: number; namespace: string; shardCount: number } | undefined> {
  const [found] = await db
    .select({ place, namespace: namespaces.name, shardCount: sql<number>`${namespaces.shardCount}` })
    .from(namespaces)
    .where(and(sql`rowid > ${after}`, isNotNull(namespaces.shardCount)))
    .orderBy(place)
    .limit(1);
  return found;
}
