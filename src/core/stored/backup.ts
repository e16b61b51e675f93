import type { z } from "zod";
import { Refusal } from "../refusal.ts";
import { quote } from "../words.ts";
import { FLEET_ROWS, SHARD_ROWS } from "./object-rows.ts";
import { TABLE_ROWS } from "./table-rows.ts";

const ROWS = { ...TABLE_ROWS, ...FLEET_ROWS, ...SHARD_ROWS };

export type RecordKind = keyof typeof ROWS;
export type RowOf<Kind extends RecordKind> = z.infer<(typeof ROWS)[Kind]>;
export type RecordOf<Kinds extends RecordKind> = { [Kind in Kinds]: { kind: Kind; row: RowOf<Kind> } }[Kinds];

export type BackupRecord = RecordOf<RecordKind>;
export type TableRecord = RecordOf<keyof typeof TABLE_ROWS>;
export type FleetRecord = RecordOf<keyof typeof FLEET_ROWS>;
export type ShardRecord = RecordOf<keyof typeof SHARD_ROWS>;

export const isTableRecord = (record: BackupRecord): record is TableRecord => record.kind in TABLE_ROWS;
export const isFleetRecord = (record: BackupRecord): record is FleetRecord => record.kind in FLEET_ROWS;
export const isShardRecord = (record: BackupRecord): record is ShardRecord => record.kind in SHARD_ROWS;

const SCHEMAS = new Map<unknown, z.ZodType>(Object.entries(ROWS));

function recordProblem(value: unknown): string | undefined {
  if (typeof value !== "object" || value === null || !("kind" in value) || !("row" in value)) {
    return "it needs a kind and a row";
  }
  const schema = SCHEMAS.get(value.kind);
  if (!schema) return `its kind, ${quote(JSON.stringify(value.kind))}, is unknown`;
  const [issue] = schema.safeParse(value.row).error?.issues ?? [];
  return issue && `${[value.kind, ...issue.path].join(".")}: ${issue.message.slice(0, 300).toWellFormed()}`;
}

/** The value is checked and not rebuilt, so a row is stored exactly as it was exported. */
export function checkRecord(value: unknown, where: string): asserts value is BackupRecord {
  const problem = recordProblem(value);
  if (problem) {
    throw new Refusal("INVALID_ARGUMENT", `${where} is not a valid record (${problem}). Export the server again.`);
  }
}
