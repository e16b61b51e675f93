import { readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { readBackup } from "../../src/cli/backup-file.ts";
import { runCommand } from "../support/run-command.ts";
import { ROOT, TestServer, tempFolder } from "../support/server.ts";

const BACKUPS = join(ROOT, "test/fixtures/backups");
const folder = tempFolder();
afterAll(() => rmSync(folder, { recursive: true }));

// A fixture is never edited: it stands for the files that users have kept. Nothing in one may lapse with time.
test.each(readdirSync(BACKUPS).filter((name) => name.endsWith(".ndjson")))(
  "%s finishes an import that was cut off, gives its server's answers, and exports again",
  async (name) => {
    const server = await TestServer.start();
    onTestFinished(() => server.stop());
    const run = (...args: string[]) => runCommand([...args, "--url", server.url, "--token", server.token]);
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
    const refused = await runCommand(["export", "--out", out, "--url", server.url, "--token", "wrong"]);
    expect([refused.code, readFileSync(out, "utf8")]).toEqual([2, "older"]);
    expect((await run("export", "--out", out)).code).toBe(0);
    expect(statSync(out).mode & 0o777).toBe(0o600);
    expect(readdirSync(folder).filter((one) => one.startsWith("."))).toEqual([]);
    expect((await readBackup(out)).counts).toEqual(counts);
    expect(await run("import", out)).toMatchObject({ code: 4, stderr: expect.stringContaining("not empty") });
  },
);
