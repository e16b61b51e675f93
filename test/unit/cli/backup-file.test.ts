import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, test } from "vitest";
import { readBackup } from "../../../src/cli/backup-file.ts";
import { ROOT, tempFolder } from "../../support/server.ts";

const text = readFileSync(join(ROOT, "test/fixtures/backups/1.ndjson"), "utf8");
const lines = text.trimEnd().split("\n");
const folder = tempFolder();
afterAll(() => rmSync(folder, { recursive: true }));

function saved(content: string | Buffer): string {
  const path = join(folder, "variant.ndjson");
  writeFileSync(path, content);
  return path;
}

describe("a backup file", () => {
  const utf16 = () => Buffer.from(`\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le");
  test.each([
    ["a byte order mark", `\ufeff${text}`],
    ["CRLF and blank lines", text.replaceAll("\n", "\r\n\r\n")],
    ["no last line break", text.trimEnd()],
    ["UTF-16LE", utf16()],
    ["UTF-16BE", utf16().swap16()],
  ])("reads the same with %s", async (_, content) => {
    expect(await readBackup(saved(content))).toEqual({ ...JSON.parse(lines.at(-1)), version: 1 });
  });

  test.each([
    ["is empty", ""],
    ["closing line is missing", lines.slice(0, -1).join("\n")],
    ["line 3 is not whole JSON", [lines[0], lines[1], lines[2].slice(0, 40)].join("\n")],
    ["records, not", lines.toSpliced(5, 1).join("\n")],
    ["was edited", text.replace('"percentage":10', '"percentage":90')],
    ["deployment.routing.ramp.percentage", text.replace('"percentage":10', '"percentage":900')],
    ["has format 2", text.replace('"version":1', '"version":2')],
    ["goes on after its end", text + text],
    ["does not start as a backup does", "deployments: {}"],
    ["not whole text", Buffer.from([0x1f, 0x8b, 8])],
    ["longer than any record", "x".repeat(3e6)],
  ])("is refused, saying: %s", async (words, content) => {
    await expect(readBackup(saved(content))).rejects.toMatchObject({
      exitCode: 2,
      message: expect.stringContaining(words),
    });
  });
});
