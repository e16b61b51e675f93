import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { parseTime } from "../../src/cli/time.ts";
import { CLI, launch, rampline, TestServer, tempFolder } from "../support/server.ts";

let server: TestServer;
const folder = tempFolder();
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(async () => {
  await server.stop();
  rmSync(folder, { recursive: true });
});

const env = () => ({ RAMPLINE_URL: server.url, RAMPLINE_TOKEN: server.token, FORCE_COLOR: "0" });

/** Runs a command, checks its exit code, and returns all that it printed. */
async function run(line, exitCode = 0, more = {}) {
  const args = Array.isArray(line) ? line : line.split(" ");
  const { code, stdout, stderr } = await rampline(args, { env: { ...env(), ...more }, cwd: folder }).finished;
  expect(code, stdout + stderr).toBe(exitCode);
  return stdout + stderr;
}
const save = (name, content) => writeFileSync(join(folder, name), content);
const poll = (deploymentName, buildId) =>
  server.ok("POST", `task-queues/${deploymentName}/poll`, {
    identity: buildId,
    deploymentOptions: { deploymentName, buildId },
  });
const promote = (name, buildId) =>
  server.ok("POST", `worker-deployments/${name}/set-current-version`, { buildId, identity: "operator" });
const status = (name) => server.ok("GET", `worker-deployments/${name}/status`);
async function deploy(name) {
  for (const buildId of ["a", "b", "c"]) await poll(name, buildId);
  await promote(name, "a");
}

describe.concurrent("plans and rollbacks", { timeout: 60_000 }, () => {
  test("a rollback can be repeated, and holds against the manifest that caused it", async () => {
    await deploy("shop");
    save("shop.yaml", "deployments:\n  shop:\n    current: ${BUILD}\n");
    await run("apply -f shop.yaml --var BUILD", 0, { BUILD: "b" });
    expect(await run("rollback shop --note errors --identity on-call")).toContain(
      'Before, all new work went to build "b"',
    );
    expect(await run("rollback shop")).toMatch(/^Nothing changed: .* was a rollback already/);
    expect(await run("apply -f shop.yaml --var BUILD=b")).toMatch(/held \(ROLLED_BACK\)\n.*"on-call".*--release-hold/);
    expect(await run("status shop")).toMatch(/all new work goes to build "a".*Held since a rollback: build "b"/s);
    await run("apply -f shop.yaml --var BUILD=c");
    expect(await run("versions shop")).toMatch(/^c .*<- current$/m);
    expect(await run("history shop")).toMatch(/ 3 .*on-call.*errors +rolled back: current build "b" -> build "a"/);
    expect(JSON.parse(await run("history shop --limit 2 --json")).changes).toHaveLength(2);
  });

  test("a plan counts consequences, reads UTF-16, and goes stale", async () => {
    await deploy("bank");
    const executions = ["p1", "p2"].map((executionId) => ({ executionId, taskQueue: "bank", behavior: "pinned" }));
    await server.ok("POST", "executions/start-batch", { executions });
    const manifest = "\ufeffdeployments:\r\n  bank:\r\n    ramp: {build: b, percentage: 10%}\r\n";
    save("bank.yaml", Buffer.from(manifest, "utf16le"));
    const diff = await run("plan -f bank.yaml --out bank.plan --detailed-exitcode", 8);
    expect(diff).toContain('  - ramp: none\n  + ramp: 10% to build "b"');
    expect(diff).toContain('1 task queue affected: "bank" (workflow).\n    10% of new work moves');
    expect(diff).toContain('2 executions stay pinned: 2 on build "a".');
    expect(diff).toMatch(/Drift: .*operator/);
    await promote("bank", "c");
    expect(await run("apply bank.plan", 4)).toContain('Run "rampline plan" again');
    await run("plan --set-version bank=a --out bank.plan");
    save("bank.plan", Buffer.from(`\ufeff${readFileSync(join(folder, "bank.plan"))}`, "utf16le"));
    await run("apply bank.plan");
    expect(await status("bank")).toMatchObject({ current: "a", ramp: null });
    await run("plan --set-version bank=a --detailed-exitcode");
  });

  test("explain says where an id went", async () => {
    await deploy("mail");
    const { changes } = await server.ok("GET", "worker-deployments/mail/history");
    expect(await run(["explain", "mail", "id", "--at", "10m ago"])).toContain("routed to the unversioned workers");
    await promote("mail", "b");
    expect(await run(`explain mail id --at ${changes[0].time}`)).toMatch(/routed to build "a".*Who +operator/s);
    expect(Date.now() - Date.parse(parseTime("1 hour 30 minutes ago"))).toBeCloseTo(5_400_000, -5);
    for (const text of ["", "ago", "1767225600", "1 0m", "soon"]) expect(() => parseTime(text)).toThrow("10m ago");
  });

  test("the manifest's namespace is used unless another was chosen", async () => {
    save("prod.yaml", "namespace: prod\noptions: {protect: true}\n");
    const piped = launch("sh", ["-c", '"$0" "$1" apply -f - < prod.yaml', process.execPath, CLI], {
      env: env(),
      cwd: folder,
    });
    expect((await piped.finished).stdout).toContain('Applied in namespace "prod": 1 changed');
    expect(await run("plan -f prod.yaml", 2, { RAMPLINE_NAMESPACE: "default" })).toContain('In "prod.yaml"');
  });

  test("a file that cannot be used is named", async () => {
    save("binary", Buffer.from([0x89, 0, 1]));
    save("huge", "#".repeat(3 << 20));
    expect(await run("plan -f absent", 2)).toContain('"absent": there is no such file');
    expect(await run("plan -f binary", 2)).toContain('"binary": it is not text');
    expect(await run("apply huge", 2)).toContain('"huge": it is larger');
    expect(await run("plan -f binary --out ./binary", 2)).toContain("would overwrite");
  });

  test("--all-versions names the dependants that go", async () => {
    save("owner.yaml", "deployments:\n  owner: {options: {protect: false}}\n  part: {options: {deletedWith: owner}}\n");
    for (const name of ["owner", "part"]) await server.ok("POST", `worker-deployments/${name}`, {});
    await run("apply -f owner.yaml");
    await server.ok("POST", "worker-deployment-versions/owner", { deploymentVersion: { buildId: "a" } });
    expect(await run("delete owner", 3)).toContain("pass --all-versions");
    expect(await run("delete owner --all-versions")).toContain('With it, whole or in part: "part".');
    expect((await server.api("GET", "worker-deployments/owner")).status).toBe(404);
  });

  test("an apply that stops midway prints what it applied", async () => {
    await deploy("half");
    const { changes } = await server.ok("POST", "plan", { setVersions: { half: "b" } });
    const remedy = [{ action: "APPLY_AGAIN", advice: "Apply again" }];
    const refusal = { code: 9, reason: "NO_POLLERS", message: "Stopped. Apply again.", problem: "Stopped.", remedy };
    const body = JSON.stringify({ ...refusal, changes, deferred: [], held: [], applied: ["half"], stoppedAt: "next" });
    const mock = createServer((_, response) => response.writeHead(400).end(body)).listen(0, "127.0.0.1");
    await once(mock, "listening");
    const line = `apply --set-version half=b --url http://127.0.0.1:${mock.address().port}`;
    const [text, json] = await Promise.all([run(line, 3), run(`${line} --json`, 3)]).finally(() => mock.close());
    expect(text).toMatch(/\+ current: build "b".*Stopped midway, with 1 changed.*"rampline apply" again/s);
    expect(JSON.parse(json.split("\n")[0]).error.details.applied).toEqual(["half"]);
  });
});

test("what is ready is applied, and a deferred change lands after a restart", { timeout: 60_000 }, async () => {
  await Promise.all(["ready", "late", "dropped"].map(deploy));
  save(
    "three.yaml",
    'deployments:\n  ready: {current: b}\n  unset: {current: "${NEXT}"}\n  late: {current: d}\n  dropped: {current: d}\n' +
      "  follower: {options: {deletedWith: unset}}\n",
  );
  expect(await run("apply -f three.yaml", 3)).toContain("pass --allow-deferred");
  expect((await status("ready")).current).toBe("a");
  const applied = await run("apply -f three.yaml --allow-deferred");
  expect(applied).toContain('"unset": deferred (RESOURCE_CONFIG_UNKNOWN)\n  ? current: (unknown: NEXT)');
  expect(applied).toContain('"late": deferred (ABSENT_PREREQ)');
  expect((await status("ready")).current).toBe("b");
  // "follower" is deferred too, but apply can store nothing for it.
  await run("plan -f three.yaml --allow-deferred --detailed-exitcode");
  expect(await run("deferred cancel dropped")).toContain("Cancelled");
  await run("plan -f three.yaml --allow-deferred --detailed-exitcode", 8);
  await server.restart();
  for (const shown of await Promise.all([run("status late"), run("deferred show late")]))
    expect(shown).toMatch(/waits for a live poller.*current: build "d"/);
  await poll("late", "d");
  await expect.poll(async () => (await status("late")).current, { timeout: 3000 }).toBe("d");
});
