import { setTimeout as sleep } from "node:timers/promises";
import type { Command } from "commander";
import { ConflictError, type Rampline, UnavailableError } from "../../client/index.ts";
import { PROPAGATION_MS } from "../../core/limits.ts";
import { BACKUP_PAGE, type BackupRecord } from "../../core/stored/backup.ts";
import { plural, quote } from "../../core/words.ts";
import { type BackupSummary, readBackup, type Trailer, writeBackup } from "../backup-file.ts";
import { addCommand, type CommonFlags, connect } from "../command.ts";
import { badUsage, CliError, ExitCode } from "../errors.ts";
import { failureOf } from "../failure.ts";
import { output } from "../terminal/output.ts";
import { parseText } from "../values.ts";

const SLOW_CALL = { timeoutMs: 60_000, retries: 3 };
const MOST_EXPORT_ATTEMPTS = 10;

export function backupCommands(program: Command): void {
  addCommand(program, "export", "save the whole server to a file", ["export --out backup.ndjson"])
    .option("--out <file>", "the file to write (default: rampline-TIME.ndjson)", parseText)
    .action(exportServer);
  addCommand(program, "import", "load an exported file into an empty server", ["import backup.ndjson"])
    .argument("<file>", 'from "rampline export"')
    .option("--dry-run", "check the file, and call no server")
    .action(importFile);
}

function contentsOf({ counts }: Trailer): string {
  const kinds = ["deployment", "version", "change", "execution", "key", "webhook"];
  return kinds.map((kind) => plural(counts[kind] ?? 0, kind)).join(", ");
}

async function exportServer(flags: CommonFlags & { out?: string }): Promise<void> {
  const file = flags.out ?? `rampline-${new Date().toISOString().replace(/[-:]|\.\d+/g, "")}.ndjson`;
  if (file === "" || file === "-")
    throw badUsage("--out needs a file's name: a backup is written whole or not at all.");
  const client = connect(flags);
  for (let attempt = 1; ; attempt++) {
    try {
      const trailer = await writeBackup(file, client.backup.exportPages(SLOW_CALL));
      const { records, counts, sha256 } = trailer;
      return await output.say({ file, records, counts, sha256 }, `Exported to ${quote(file)}: ${contentsOf(trailer)}.`);
    } catch (error) {
      if (!(error instanceof ConflictError) || attempt === MOST_EXPORT_ATTEMPTS) throw error;
      await sleep(Math.random() * 200 * attempt);
    }
  }
}

async function sendRecords({ backup }: Rampline, file: string, sha256: string, stored: number): Promise<void> {
  let [read, size] = [0, 0];
  let records: BackupRecord[] = [];
  async function flush(): Promise<void> {
    const from = read - records.length;
    if (records.length > 0) stored = (await backup.importRecords({ ...SLOW_CALL, sha256, from, records })).loaded;
    [records, size] = [[], 0];
  }
  const again = await readBackup(file, async (record, characters) => {
    if (size + characters > BACKUP_PAGE.characters || records.length === BACKUP_PAGE.records) await flush();
    if (read++ < stored) return;
    records.push(record);
    size += characters;
  });
  if (again.sha256 !== sha256) throw badUsage(`${quote(file)} changed during the import. Import it into a new server.`);
  await flush();
}

/** False if the server had finished with this file before. */
async function importInto(client: Rampline, file: string, summary: BackupSummary): Promise<boolean> {
  const { sha256, version, records: total } = summary;
  const { loaded, finished } = await client.backup.beginImport({ sha256, version, total });
  if (finished) return false;
  if (loaded > 0) output.progress(`Going on after record ${loaded} of ${total}.`);
  // Waits until every edge has seen that an import has begun, and so has stopped routing.
  else await sleep(PROPAGATION_MS);
  try {
    await sendRecords(client, file, sha256, loaded);
    await client.backup.finishImport({ ...SLOW_CALL, sha256 });
    return true;
  } catch (error) {
    if (!(error instanceof UnavailableError)) throw error;
    throw new CliError(
      ExitCode.unreachable,
      `The import was cut off: run it again to finish. ${failureOf(error).message}`,
    );
  }
}

async function importFile(file: string, flags: CommonFlags & { dryRun?: true }): Promise<void> {
  const { dryRun = false } = flags;
  const summary = await readBackup(file);
  const changed = dryRun || (await importInto(connect(flags), file, summary));
  const { records, counts, sha256 } = summary;
  const done = dryRun ? "Would import" : changed ? "Imported" : "This server has already imported";
  await output.say(
    { file, records, counts, sha256, changed, dryRun },
    `${done} ${quote(file)}: ${contentsOf(summary)}.`,
  );
}
