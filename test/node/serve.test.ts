import { cpSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { installPackage } from "../support/installed-package.ts";
import { processTree, runningProcesses } from "../support/processes.ts";
import { CLI, launch, ROOT, rampline, TestServer, tempFolder } from "../support/server.ts";

const LISTENING = /listening on (\S+)\n/;
const SLOW = { timeout: 60_000 };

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

async function testServer() {
  const server = await TestServer.start();
  onTestFinished(() => server.stop());
  return server;
}

async function expectAllToEnd(processes) {
  expect(processes.some(({ command }) => command.endsWith("workerd"))).toBe(true);
  const pids = processes.map(({ pid }) => pid);
  await expect.poll(() => runningProcesses().filter(({ pid }) => pids.includes(pid)), { timeout: 20_000 }).toEqual([]);
}

async function expectError(launched, exitCode, text) {
  const { code, stderr } = await launched.finished;
  expect(stderr).toMatch(/^error: [^\n]+\n$/);
  expect(stderr).toContain(text);
  expect(code).toBe(exitCode);
}

async function statusWith(url, token) {
  const headers = { authorization: `Bearer ${token}` };
  return (await fetch(`${url}/api/v1/namespaces/default/worker-deployments`, { headers })).status;
}

describe("stopping", SLOW, () => {
  test.each([
    ["SIGINT", 0],
    ["SIGTERM", 0],
    ["SIGKILL", null],
  ])("%s leaves no process, and the port and folder can be used at once", async (signal, exitCode) => {
    const server = await testServer();
    const processes = processTree(server.pid);
    expect(await server.kill(signal)).toMatchObject({ code: exitCode, stderr: "" });
    await server.restart();
    expect((await server.api("GET", "worker-deployments")).status).toBe(200);
    await expectAllToEnd(processes);
  });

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

describe("refusing to start", SLOW, () => {
  test("a port in use and a held folder are errors that leave the first server alone", async () => {
    const first = await testServer();
    const { port } = new URL(first.url);
    await expectError(serve(folder(), { flags: ["--port", port] }), 4, `Port ${port} on 127.0.0.1 is already in use`);
    await expectError(serve(first.dataDir), 4, "is in use by another Rampline server");
    expect((await first.api("GET", "worker-deployments")).status).toBe(200);
  });

  test("of three servers started at once on one folder, one runs", async () => {
    const data = folder();
    const outcomes = await Promise.allSettled([1, 2, 3].map(() => serve(data).printed(LISTENING)));
    expect(outcomes.map(({ status }) => status).sort()).toEqual(["fulfilled", "rejected", "rejected"]);
  });

  test("a copy of a held folder is not held", async () => {
    const copy = folder();
    cpSync((await testServer()).dataDir, copy, { recursive: true });
    expect((await fetch(`${await serve(copy).printed(LISTENING)}/healthz`)).status).toBe(200);
  });

  test("a data folder that cannot be written is bad usage", async () => {
    await expectError(serve(join(CLI, "data")), 2, "Cannot write to the data folder");
  });

  test("a token that no client could send is bad usage", async () => {
    await expectError(serve(folder(), { env: { RAMPLINE_TOKEN: "two words" } }), 2, "RAMPLINE_TOKEN must hold");
  });
});

describe("the admin token", SLOW, () => {
  test("is made in .rampline, readable by its owner alone, and printed again after a restart", async () => {
    const cwd = folder();
    const first = stoppedAfterTest(rampline(["serve", "--port", "0"], { cwd }));
    const token = await first.printed(/Admin token: (\S+)\n/);
    await first.stop();
    expect(statSync(join(cwd, ".rampline/token")).mode & 0o777).toBe(0o600);

    const second = JSON.parse(await serve(".rampline", { cwd, flags: ["--json"] }).printed(/.*\n/));
    expect(second.token).toBe(token);
    expect(await statusWith(second.url, token)).toBe(200);
  });

  test("comes from RAMPLINE_TOKEN when that is set, and is then neither printed nor stored", async () => {
    const data = folder();
    const server = serve(data, { env: { RAMPLINE_TOKEN: "given-token" } });
    const url = await server.printed(LISTENING);
    expect([await statusWith(url, "given-token"), await statusWith(url, "other")]).toEqual([200, 401]);
    expect((await server.stop()).stdout).not.toContain("given-token");
    expect(readdirSync(data)).not.toContain("token");
  });
});

test("a failed migration leaves nothing behind, and data from a newer release is refused", SLOW, async () => {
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
