import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { stat } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { ExportAnswer } from "../contract/backup.ts";
import { parseJson } from "../core/json.ts";
import { LIMITS } from "../core/limits.ts";
import { BACKUP_VERSION, type BackupRecord, checkRecord } from "../core/stored/backup.ts";
import { quote } from "../core/words.ts";
import { badUsage, type CliError, messageOf } from "./errors.ts";
import { fileProblem, nameFile, writeAtomically } from "./files.ts";
import { type Line, linesIn } from "./lines.ts";

const FORMAT = "rampline-backup";

const Header = z.object({ format: z.literal(FORMAT), version: z.int().min(1) });

const Trailer = z.object({
  end: z.literal(FORMAT),
  records: z.int(),
  counts: z.record(z.string(), z.int()),
  sha256: z.string(),
});
export type Trailer = z.infer<typeof Trailer>;

/** Computes a backup's trailer from the lines before it. It hashes them respelled, so spacing and encoding may vary. */
class Checksum {
  readonly #hash = createHash("sha256");
  readonly #counts = new Map<string, number>();
  #records = 0;

  /** Adds the header, or a record of some `kind`. Returns the line to write for it. */
  add(value: unknown, kind?: string): string {
    const line = `${JSON.stringify(value)}\n`;
    this.#hash.update(line);
    if (kind !== undefined) {
      this.#records++;
      this.#counts.set(kind, (this.#counts.get(kind) ?? 0) + 1);
    }
    return line;
  }

  trailer(): Trailer {
    const sha256 = this.#hash.digest("hex");
    return { end: FORMAT, records: this.#records, counts: Object.fromEntries(this.#counts), sha256 };
  }
}

/** Only its owner may read the file, since it holds webhooks' secrets. */
export function writeBackup(path: string, pages: AsyncIterable<ExportAnswer>): Promise<Trailer> {
  return writeAtomically({ path, flag: "--out", mode: 0o600 }, async (append) => {
    const checksum = new Checksum();
    let isFirst = true;
    for await (const { version, records } of pages) {
      if (isFirst) append(checksum.add({ format: FORMAT, version, exportedAt: new Date().toISOString() }));
      isFirst = false;
      append(records.map((record) => checksum.add(record, record.kind)).join(""));
    }
    const trailer = checksum.trailer();
    append(`${JSON.stringify(trailer)}\n`);
    return trailer;
  });
}

async function* linesOf(path: string): AsyncGenerator<Line> {
  try {
    if (path === "-" || !(await stat(path)).isFile()) throw new Error("it is read twice, so it must be a regular file");
    const batches = linesIn(createReadStream(path), {
      read: (line) => line,
      longest: LIMITS.bodyBytes,
      tooLong: (number) => new Error(`line ${number} is longer than any record`),
      notText: (number, encoding) =>
        new Error(`line ${number} is not whole text in ${encoding}; unpack the file if it is compressed`),
    });
    for await (const lines of batches) yield* lines;
  } catch (error) {
    throw badUsage(`Cannot read ${nameFile(path)}: ${fileProblem(error)}. Give a file that "rampline export" wrote.`);
  }
}

export interface BackupSummary extends Trailer {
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
export async function readBackup(path: string, visit?: Visit): Promise<BackupSummary> {
  const damaged = (how: string): CliError => badUsage(`${quote(path)} ${how}. Use an intact copy, or export again.`);
  const checksum = new Checksum();
  let version: number | undefined;
  let trailer: Trailer | undefined;
  for await (const { number, text } of linesOf(path)) {
    if (trailer) throw damaged(`goes on after its end, at line ${number}`);
    const value = parseJson(text);
    if (version === undefined) {
      version = versionIn(path, value);
      checksum.add(value);
    } else if (value === undefined) {
      throw damaged(`is cut short or damaged: line ${number} is not whole JSON`);
    } else if (typeof value === "object" && value !== null && "end" in value) {
      trailer = Trailer.safeParse(value).data;
      if (!trailer) throw damaged(`has a damaged closing line, line ${number}`);
    } else {
      const record = recordIn(value, `Line ${number} of ${quote(path)}`);
      const line = checksum.add(record, record.kind);
      await visit?.(record, line.length);
    }
  }
  if (version === undefined) throw damaged("is empty");
  if (!trailer) throw damaged("is cut short: its closing line is missing");
  const found = checksum.trailer();
  if (found.records !== trailer.records) throw damaged(`should hold ${trailer.records} records, not ${found.records}`);
  if (!isDeepStrictEqual(found, trailer)) throw damaged("was edited: it does not match its closing line's checksum");
  return { ...trailer, version };
}
