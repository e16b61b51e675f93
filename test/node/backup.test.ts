import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, describe, expect, onTestFinished, test } from "vitest";
import { readBackup } from "../../src/cli/backup-file.ts";
import { ROOT, rampline, TestServer, tempFolder } from "../support/server.ts";

const BACKUPS = join(ROOT, "test/fixtures/backups");
const FIRST = join(BACKUPS, "1.ndjson");
const text = readFileSync(FIRST, "utf8");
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

// A fixture is never edited: it stands for the files that users have kept. Nothing in one may lapse with time.
test.each(readdirSync(BACKUPS).filter((name) => name.endsWith(".ndjson")))(
  "%s finishes an import that was cut off, gives its server's answers, and exports again",
  async (name) => {
    const server = await TestServer.start();
    onTestFinished(() => server.stop());
    const run = (...args: string[]) => rampline([...args, "--url", server.url, "--token", server.token]).finished;
    const file = join(BACKUPS, name);
    const records = [];
    const { sha256, version, counts } = await readBackup(file, async (record) => void records.push(record));
    await server.ok("POST", "/api/v1/backup/begin-import", { sha256, version, total: records.length });
    await server.ok("POST", "/api/v1/backup/import", { sha256, from: 0, records: records.slice(0, 7) });
    expect(await run("import", file)).toMatchObject({ code: 0, stderr: expect.stringContaining("after record 7") });

    const answers = JSON.parse(readFileSync(file.replace(".ndjson", ".answers.json"), "utf8"));
    for (const [path, answer] of Object.entries(answers)) expect(await server.ok("GET", path)).toMatchObject(answer);

    const out = join(folder, "out.ndjson");
    writeFileSync(out, "older", { mode: 0o644 });
    const refused = await rampline(["export", "--out", out, "--url", server.url, "--token", "wrong"]).finished;
    expect([refused.code, readFileSync(out, "utf8")]).toEqual([2, "older"]);
    expect((await run("export", "--out", out)).code).toBe(0);
    expect(statSync(out).mode & 0o777).toBe(0o600);
    expect(readdirSync(folder).filter((one) => one.startsWith("."))).toEqual([]);
    expect((await readBackup(out)).counts).toEqual(counts);
    expect(await run("import", out)).toMatchObject({ code: 4, stderr: expect.stringContaining("not empty") });
  },
);
