import {
  closeSync,
  createReadStream,
  fsyncSync,
  openSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { decodeText } from "../contract/text.ts";
import { LIMITS } from "../core/limits.ts";
import { quote } from "../core/words.ts";
import { badUsage, codeOf, messageOf } from "./errors.ts";

const FILE_PROBLEMS: Record<string, string> = {
  ENOENT: "there is no such file",
  EISDIR: "it is a folder",
  EACCES: "permission is denied",
};

export const fileProblem = (error: unknown): string => FILE_PROBLEMS[codeOf(error) ?? ""] ?? messageOf(error);

export const nameFile = (path: string): string => (path === "-" ? "standard input" : quote(path));

async function readBytes(path: string): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of path === "-" ? process.stdin : createReadStream(path)) {
    size += chunk.length;
    if (size > LIMITS.bodyBytes) throw new Error(`it is larger than ${LIMITS.bodyBytes / 2 ** 20} MiB`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

function textOf(bytes: Buffer): string {
  try {
    const text = decodeText(bytes);
    if (!text.includes("\0")) return text;
  } catch {
    // Reported below.
  }
  throw new Error("it is not text in UTF-8, or in UTF-16 with a byte order mark");
}

/** Reads a file small enough for one request; `-` is standard input. An error ends with "Give `expected`". */
export async function readText(path: string, expected: string): Promise<string> {
  try {
    return textOf(await readBytes(path));
  } catch (error) {
    throw badUsage(`Cannot read ${nameFile(path)}: ${fileProblem(error)}. Give ${expected}.`);
  }
}

export function isSameFile(one: string, other: string): boolean {
  try {
    return realpathSync(one) === realpathSync(other);
  } catch {
    return false;
  }
}

const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

/**
 * Writes a draft beside `path`, and puts it in place once `fill` has succeeded, so a reader finds the old file or the
 * whole new one. A failure or a signal removes the draft. `flag` is the one that chose the path.
 */
export async function writeAtomically<T>(
  { path, flag, mode }: { path: string; flag: string; mode?: number },
  fill: (append: (text: string) => void) => T | Promise<T>,
): Promise<T> {
  function explainingFailure<Result>(work: () => Result): Result {
    try {
      return work();
    } catch (error) {
      const problem = codeOf(error) === "ENOENT" ? "its folder does not exist" : fileProblem(error);
      throw badUsage(`Cannot write ${quote(path)}: ${problem}. Give another path with ${flag}.`);
    }
  }
  const target = explainingFailure(() => {
    const found = statSync(path, { throwIfNoEntry: false });
    // The rename below would replace a device or a symbolic link, so a device is refused and a link is resolved.
    if (found && !found.isFile()) throw new Error("it is not a regular file");
    return found ? realpathSync(path) : path;
  });
  const draft = join(dirname(target), `.rampline-${crypto.randomUUID()}`);
  const descriptor = explainingFailure(() => openSync(draft, "wx", mode));
  function discard(signal?: NodeJS.Signals): void {
    for (const each of SIGNALS) process.off(each, discard);
    rmSync(draft, { force: true });
    if (signal) process.kill(process.pid, signal);
  }
  for (const signal of SIGNALS) process.on(signal, discard);
  try {
    const result = await fill((text) => explainingFailure(() => writeFileSync(descriptor, text)));
    explainingFailure(() => fsyncSync(descriptor));
    explainingFailure(() => renameSync(draft, target));
    return result;
  } finally {
    closeSync(descriptor);
    discard();
  }
}
