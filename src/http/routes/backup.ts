import { z } from "zod";
import { ExportAnswer, ImportAnswer } from "../../contract/backup.ts";
import { checked, count, PAGE } from "../../contract/fields.ts";
import { parsePageToken, spellPageToken } from "../../contract/page-token.ts";
import { Refusal } from "../../core/refusal.ts";
import { BACKUP_PAGE, BACKUP_VERSION, type BackupRecord, checkRecord } from "../../core/stored/backup.ts";
import { ExportCursor, exportPage } from "../../services/backup/export.ts";
import { beginImport } from "../../services/backup/fill-tables.ts";
import { FinishCursor, finishPage, importPage } from "../../services/backup/import.ts";
import { thenRefresh } from "../../services/edge.ts";
import { openDatabase } from "../../store/database.ts";
import { operation } from "../operation.ts";

const BACKUP_PATH = "/api/v1/backup";
const ADMIN_POST = { method: "POST", role: "admin", params: {} } as const;

const { nextPageToken } = PAGE;
const sha256 = checked(
  (text) => (/^[0-9a-f]{64}$/.test(text) ? undefined : "must be 64 hex digits, as in the file's last line"),
  "From the file's last line. It names the import.",
);

const read = operation({
  ...ADMIN_POST,
  id: "exportBackup",
  path: `${BACKUP_PATH}/export`,
  summary: "Read a page of the whole server's records",
  input: { nextPageToken },
  output: ExportAnswer,
  async handle({ env, input }) {
    const { records, next } = await exportPage(env, parsePageToken(input.nextPageToken, ExportCursor));
    return { version: BACKUP_VERSION, records, nextPageToken: next && spellPageToken(next) };
  },
});

const begin = operation({
  ...ADMIN_POST,
  id: "beginImport",
  path: `${BACKUP_PATH}/begin-import`,
  summary: "Close an empty server for an import, or learn how far one has come",
  input: { sha256, version: count, total: count },
  output: ImportAnswer,
  async handle(call) {
    const { sha256, version, total } = call.input;
    if (version < 1 || version > BACKUP_VERSION) {
      throw new Refusal(
        "INVALID_ARGUMENT",
        `The backup has format ${version}, and this server reads formats 1 to ${BACKUP_VERSION}. Upgrade the server.`,
      );
    }
    const { loaded, finished } = await thenRefresh(call, beginImport(openDatabase(call.env.DB), sha256, total));
    return { loaded, finished };
  },
});

const load = operation({
  ...ADMIN_POST,
  id: "importRecords",
  path: `${BACKUP_PATH}/import`,
  summary: "Store the next page of an import's records",
  input: {
    sha256,
    from: count,
    records: z.array(z.unknown()).refine(({ length }) => length <= BACKUP_PAGE.records, {
      error: `has too many items; send ${BACKUP_PAGE.records} or fewer at a time`,
    }),
  },
  output: ImportAnswer,
  async handle({ env, input: { sha256, from, records } }) {
    const valid = records.map((record, at): BackupRecord => {
      checkRecord(record, `records[${at}]`);
      return record;
    });
    const { loaded, finished } = await importPage(env, sha256, from, valid);
    return { loaded, finished };
  },
});

const finish = operation({
  ...ADMIN_POST,
  id: "finishImport",
  path: `${BACKUP_PATH}/finish-import`,
  summary: "Check an import, arm a page of its alarms, and after the last open the server",
  input: { sha256, nextPageToken },
  output: ImportAnswer,
  async handle(call) {
    const cursor = parsePageToken(call.input.nextPageToken, FinishCursor);
    const finishing = finishPage(call.env, call.input.sha256, cursor, call.clock.now());
    const { next, ...progress } = await thenRefresh(call, finishing);
    return { ...progress, nextPageToken: next && spellPageToken(next) };
  },
});

export const backupOperations = [read, begin, load, finish];
