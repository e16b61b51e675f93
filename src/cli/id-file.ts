import { createReadStream } from "node:fs";
import { LIMITS } from "../core/limits.ts";
import { idProblem } from "../core/names.ts";
import { badUsage, type CliError, codeOf } from "./errors.ts";
import { fileProblem, nameFile } from "./files.ts";
import { linesIn } from "./lines.ts";

/** Reads one id from each line, and yields the ids of each chunk together. */
export function idsIn(chunks: AsyncIterable<Buffer> | Iterable<Buffer>, name: string): AsyncGenerator<string[]> {
  const bad = (number: number, problem: string): CliError => badUsage(`Line ${number} of ${name} ${problem}.`);
  return linesIn(chunks, {
    longest: 4 * LIMITS.idBytes,
    tooLong: (number) => bad(number, `is longer than an id's ${LIMITS.idBytes} bytes; put one id on each line`),
    notText: (number, encoding) => bad(number, `is not ${encoding} text; save the file as UTF-8`),
    read({ number, text }) {
      const problem = text.includes("\0")
        ? "holds a NUL; save the file as UTF-8, or as UTF-16 with a byte order mark"
        : idProblem(text);
      if (problem) throw bad(number, problem);
      return text;
    },
  });
}

/** `-` is standard input. */
export async function* readIds(path: string): AsyncGenerator<string[]> {
  const name = nameFile(path);
  try {
    yield* idsIn(path === "-" ? process.stdin : createReadStream(path), name);
  } catch (error) {
    if (codeOf(error) === undefined) throw error;
    throw badUsage(`Cannot read ${name}: ${fileProblem(error)}. Give --file a file of ids.`);
  }
}
