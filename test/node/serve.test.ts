import { cpSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { installPackage } from "../support/installed-package.ts";
import { processTree, stillRunning } from "../support/processes.ts";
import { CLI, fetchAndClose, launch, ROOT, rampline, TestServer, tempFolder } from "../support/server.ts";
import { until } from "../support/until.ts";

const LISTENING = /listening on (\S+)\n/;

function folder() {
  const path = tempFolder();
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

function stoppedAfterTest(launched) {
  const stop = () => {
    launched.child.kill();
    return launched.finished;
  };
  onTestFinished(stop);
  return { ...launched, stop };
}

function serve(data, { cli = CLI, flags = [], ...options } = {}) {
  return stoppedAfterTest(launch(process.execPath, [cli, "serve", "--port", "0", "--data", data, ...flags], options));
}

async function expectAllToEnd(processes) {
  expect(processes.some(({ command }) => command.endsWith("workerd"))).toBe(true);
  await until(() => expect(stillRunning(processes)).toEqual([]));
}

async function expectError(launched, exitCode, text) {
  const { code, stderr } = await launched.finished;
  expect(stderr).toMatch(/^error: [^\n]+\n$/);
  expect(stderr).toContain(text);
  expect(code).toBe(exitCode);
}

async function statusWith(url, token) {
  const headers = { authorization: `Bearer ${token}` };
  return (await fetchAndClose(`${url}/api/v1/namespaces/default/worker-deployments`, { headers })).status;
}

// Signals to the server itself are in restart.test.ts.
describe("stopping", () => {
  test.each([
    ["SIGTERM", "alone"],
    ["SIGKILL", "alone"],
    ["SIGINT", "group"],
  ])("%s to npm start (%s) leaves no process", async (signal, target) => {
    const args = ["start", "--", "--port", "0", "--data", folder()];
    const npm = stoppedAfterTest(launch("npm", args, { cwd: ROOT, detached: true }));
    await npm.printed(LISTENING);
    const processes = processTree(npm.child.pid);
    process.kill(target === "group" ? -npm.child.pid : npm.child.pid, signal);
    await expectAllToEnd(processes);
    expect((await npm.finished).stderr).not.toContain("error:");
  });

  test.each(["SIGTERM", "SIGKILL"])("%s to npx leaves no process", async (signal) => {
    const env = { NODE: process.execPath, CLI };
    const npx = stoppedAfterTest(launch("npx", ["-c", '"$NODE" "$CLI" serve --port 0'], { cwd: folder(), env }));
    await npx.printed(LISTENING);
    const processes = processTree(npx.child.pid);
    npx.child.kill(signal);
    await expectAllToEnd(processes);
  });

  test("the command fails when workerd dies, so that a supervisor can restart it", async () => {
    const server = serve(folder());
    await server.printed(LISTENING);
    const processes = processTree(server.child.pid);
    process.kill(processes.find(({ command }) => command.endsWith("workerd")).pid, "SIGKILL");
    await expectError(server, 1, "workerd, stopped (SIGKILL)");
    await expectAllToEnd(processes);
  });
});

describe("a running server", () => {
  const first = new TestServer();
  beforeAll(() => first.restart());
  afterAll(() => first.stop());

  test("is left alone by another that wants its port or its folder", async () => {
    const { port } = new URL(first.url);
    await expectError(serve(folder(), { flags: ["--port", port] }), 4, `Port ${port} on 127.0.0.1 is already in use`);
    await expectError(serve(first.dataDir), 4, "is in use by another Rampline server");
    expect(await statusWith(first.url, first.token)).toBe(200);
  });

  test("does not hold a copy of its folder: of three servers started at once on that, one runs", async () => {
    const copy = folder();
    cpSync(first.dataDir, copy, { recursive: true });
    const outcomes = await Promise.allSettled([1, 2, 3].map(() => serve(copy).printed(LISTENING)));
    expect(outcomes.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected", "rejected"]);
    expect((await fetchAndClose(`${outcomes.find(({ value }) => value).value}/healthz`)).status).toBe(200);
  });

  // It stops the server to read all that it printed, so it comes last.
  test("takes its admin token from RAMPLINE_TOKEN, and neither prints nor stores it", async () => {
    expect([await statusWith(first.url, first.token), await statusWith(first.url, "other")]).toEqual([200, 401]);
    expect((await first.kill("SIGTERM")).stdout).not.toContain(first.token);
    expect(readdirSync(first.dataDir)).not.toContain("token");
  });
});

describe("refusing to start", () => {
  test("a data folder that cannot be written is bad usage", async () => {
    await expectError(serve(join(CLI, "data")), 2, "Cannot write to the data folder");
  });

  test("a token that no client could send is bad usage", async () => {
    await expectError(serve(folder(), { env: { RAMPLINE_TOKEN: "two words" } }), 2, "RAMPLINE_TOKEN must hold");
  });
});

test("an admin token is made in .rampline, readable by its owner alone, and printed again after a restart", async () => {
  const cwd = folder();
  const first = stoppedAfterTest(rampline(["serve", "--port", "0"], { cwd }));
  const token = await first.printed(/Admin token: (\S+)\n/);
  await first.stop();
  expect(statSync(join(cwd, ".rampline/token")).mode & 0o777).toBe(0o600);

  const second = JSON.parse(await serve(".rampline", { cwd, flags: ["--json"] }).printed(/.*\n/));
  expect(second.token).toBe(token);
  expect(await statusWith(second.url, token)).toBe(200);
});

test("a failed migration leaves nothing behind, and data from a newer release is refused", async () => {
  const data = folder();
  const newer = installPackage(folder());
  const cli = join(newer, "dist/cli.js");
  const migration = join(newer, "migrations/9999_later.sql");
  const create = "CREATE TABLE later (id integer);";

  writeFileSync(migration, `${create}\n--> statement-breakpoint\nINSERT INTO missing VALUES (1);`);
  await expectError(serve(data, { cli }), 1, "Migration 9999_later.sql failed and was rolled back");

  // This would fail if the table had outlived the first attempt.
  writeFileSync(migration, create);
  const upgraded = serve(data, { cli });
  await upgraded.printed(LISTENING);
  await upgraded.stop();

  await expectError(serve(data), 2, "newer release of Rampline (migration 9999_later.sql)");
});
