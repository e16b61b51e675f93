import type { SQLiteTable } from "drizzle-orm/sqlite-core";
import type { RowOf } from "../../core/stored/backup.ts";
import type { TableKind } from "../../core/stored/table-rows.ts";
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

type IfFilledBy<Table extends SQLiteTable, Row> = Row extends Table["$inferSelect"] ? Table : never;

/** A column that is added to a table fails to compile here until its record has it too. */
export const TABLES: { [Kind in TableKind]: IfFilledBy<(typeof ALL)[Kind], RowOf<Kind>> } = ALL;
