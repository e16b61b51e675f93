import { accessSync, constants, existsSync, mkdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { checkToken, makeToken } from "../admin-token.ts";
import { CliError, codeOf, ExitCode } from "../errors.ts";
import { writeWhole } from "../files.ts";

/** Creates the folder if need be, and returns its absolute path. */
export function prepareDataFolder(path: string): string {
  const folder = resolve(path);
  try {
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    accessSync(folder, constants.R_OK | constants.W_OK | constants.X_OK);
    return folder;
  } catch (error) {
    throw new CliError(
      ExitCode.usage,
      `Cannot write to the data folder ${folder} (${codeOf(error)}). Choose a writable folder with --data.`,
    );
  }
}

/** The folder's admin token, made on first use. The caller holds the folder's lock. */
export async function keptToken(folder: string): Promise<string> {
  const file = join(folder, "token");
  if (!existsSync(file)) await writeWhole(file, 0o600, (append) => append(`${makeToken()}\n`));
  return checkToken(readFileSync(file, "utf8"), file);
}
