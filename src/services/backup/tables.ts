import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { RowOf, TableKind } from "../../core/stored/backup.ts";
import { apiKeys, changes, deployments, namespaces, versionQueues, versions, webhooks } from "../../store/schema.ts";

const ALL = {
  namespace: namespaces,
  deployment: deployments,
  version: versions,
  queue: versionQueues,
  key: apiKeys,
  change: changes,
  webhook: webhooks,
};

type IfSameAs<Table extends SQLiteTable, Row> = [Row, keyof Row] extends [
  Table["$inferSelect"],
  keyof Table["$inferSelect"],
]
  ? Table
  : never;

/** This fails to compile if a table has a column that its record lacks, or the other way round. */
export const TABLES: { [Kind in TableKind]: IfSameAs<(typeof ALL)[Kind], RowOf<Kind>> } = ALL;
