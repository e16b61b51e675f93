import { isDeepStrictEqual } from "node:util";
import { parseJson } from "../../core/json.ts";
import { BACKUP_VERSION, type BackupRecord, checkRecord } from "../../core/stored/backup.ts";
import { quote } from "../../core/words.ts";
import { badUsage, type CliError, messageOf } from "../errors.ts";
import { Header, Tally, Trailer } from "./layout.ts";
import { linesOf } from "./lines.ts";

export interface Summary extends Trailer {
  version: number;
}

type Visit = (record: BackupRecord, characters: number) => Promise<void>;

function versionIn(path: string, value: unknown): number {
  const version = Header.safeParse(value).data?.version;
  if (version === undefined) {
    throw badUsage(`${quote(path)} does not start as a backup does. Give a file that "rampline export" wrote.`);
  }
  if (version <= BACKUP_VERSION) return version;
  throw badUsage(
    `${quote(path)} has format ${version}, and this release reads formats 1 to ${BACKUP_VERSION}. Upgrade Rampline.`,
  );
}

function recordIn(value: unknown, where: string): BackupRecord {
  try {
    checkRecord(value, where);
    return value;
  } catch (error) {
    throw badUsage(messageOf(error));
  }
}

/** Reads a whole backup, a record at a time, and throws unless it is just as it was written. */
export async function readBackup(path: string, visit?: Visit): Promise<Summary> {
  const damaged = (how: string): CliError => badUsage(`${quote(path)} ${how}. Use an intact copy, or export again.`);
  const tally = new Tally();
  let version: number | undefined;
  let trailer: Trailer | undefined;
  for await (const { number, text } of linesOf(path)) {
    if (trailer) throw damaged(`goes on after its end, at line ${number}`);
    const value = parseJson(text);
    if (version === undefined) {
      version = versionIn(path, value);
      tally.add(value);
    } else if (value === undefined) {
      throw damaged(`is cut short or damaged: line ${number} is not whole JSON`);
    } else if (typeof value === "object" && value !== null && "end" in value) {
      trailer = Trailer.safeParse(value).data;
      if (!trailer) throw damaged(`has a damaged closing line, line ${number}`);
    } else {
      const record = recordIn(value, `Line ${number} of ${quote(path)}`);
      const line = tally.add(record, record.kind);
      await visit?.(record, line.length);
    }
  }
  if (version === undefined) throw damaged("is empty");
  if (!trailer) throw damaged("is cut short: its closing line is missing");
  const found = tally.trailer();
  if (found.records !== trailer.records) throw damaged(`should hold ${trailer.records} records, not ${found.records}`);
  if (!isDeepStrictEqual(found, trailer)) throw damaged("was edited: it does not match its closing line's checksum");
  return { ...trailer, version };
}
