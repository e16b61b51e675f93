import { and, getTableColumns, type SQL, sql } from "drizzle-orm";
import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import { BACKUP_PAGE } from "../core/stored/backup.ts";

/** Picks the page of rows after a rowid. SQLite measures them, so large rows never reach memory together. */
export function inPageAfter(table: SQLiteTable, rowid: number, condition?: SQL): SQL {
  const lengths = Object.values(getTableColumns(table)).map((column) => sql`coalesce(length(${column}), 0)`);
  const sized = sql`SELECT rowid AS place, ${sql.join(lengths, sql` + `)} AS size FROM ${table}
    WHERE ${and(sql`rowid > ${rowid}`, condition)} ORDER BY rowid LIMIT ${BACKUP_PAGE.records}`;
  const summed = sql`SELECT place, sum(size) OVER (ORDER BY place) - size AS earlier FROM (${sized})`;
  return sql`rowid IN (SELECT place FROM (${summed}) WHERE earlier < ${BACKUP_PAGE.characters})`;
}
