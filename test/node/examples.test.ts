import { existsSync, mkdirSync, readdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { processTree, stillRunning } from "../support/processes.ts";
import { lacks } from "../support/programs.ts";
import { launch, ROOT, TestServer, tempFolder } from "../support/server.ts";

const PATIENTLY = { timeout: 60_000, interval: 100 };

function folder() {
  const path = tempFolder();
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

function started(command, args, env) {
  const launched = launch(command, args, { cwd: ROOT, env });
  onTestFinished(async () => {
    launched.child.kill();
    await launched.finished;
  });
  return launched;
}

describe("the order service", () => {
  const MAIN = "examples/orders/main.mjs";

  test.skipIf(lacks("redis-server"))("goes through a ramp and a promotion, and leaves nothing behind", async () => {
    const TMPDIR = folder();
    const example = started("npm", ["run", "-s", "example"], { TMPDIR });
    await example.printed(/3\. Promote/);
    const processes = processTree(example.child.pid);
    const { code, stdout, stderr } = await example.finished;
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });

    const canaries = Number(/charge of order-21 .* (\d+) on v2/.exec(stdout)[1]);
    expect(canaries).toBeGreaterThan(10);
    expect(canaries).toBeLessThan(30);
    expect(stdout.match(/(?<=^ {3}).*/gm)).toEqual([
      "charge of order-1 to order-20: 20 on v1, 0 on v2",
      "ship of order-1 to order-20: 20 on v1, 0 on v2",
      `charge of order-21 to order-120: ${100 - canaries} on v1, ${canaries} on v2`,
      "charge of order-121 to order-140: 0 on v1, 20 on v2",
      "ship of order-121 to order-140: 0 on v1, 20 on v2",
      `v1 has ${100 - canaries} open orders. Safe to stop: false`,
      `ship of order-21 to order-120: ${100 - canaries} on v1, ${canaries} on v2`,
      "v1 has stopped. Of 140 orders, 0 changed build.",
    ]);

    expect(processes.map(({ command }) => command)).toEqual(expect.arrayContaining(["redis-server", "workerd"]));
    await expect.poll(() => stillRunning(processes), PATIENTLY).toEqual([]);
    expect(readdirSync(TMPDIR).filter((name) => name.startsWith("rampline"))).toEqual([]);
  });

  test("says what to install when Redis is missing", async () => {
    const { code, stderr } = await started(process.execPath, [MAIN], { PATH: folder() }).finished;
    expect(stderr).toBe("Redis could not be started (ENOENT). Install redis-server first.\n");
    expect(code).toBe(1);
  });
});

describe.skipIf(lacks("python3"))("the Python poller", () => {
  let server;
  beforeAll(async () => {
    server = await TestServer.start();
  });
  afterAll(() => server.stop());

  const poller = (queue, token = server.token) =>
    started("python3", ["examples/python/poller.py", queue, "v1"], { RAMPLINE_URL: server.url, RAMPLINE_TOKEN: token });

  test("exits with the server's reason when it is refused", async () => {
    const { code, stderr } = await poller(folder(), "wrong").finished;
    expect(stderr).toMatch(/^The poll was refused: .*token.*\n$/);
    expect(code).toBe(1);
  });

  test("registers, runs its lane's tasks, reports, outlasts the server and leaves", async () => {
    const queue = folder();
    const python = poller(queue);
    const lane = await python.printed(/INACTIVE on lane (\S+)\n/);
    await server.ok("POST", "worker-deployments/mailer/set-current-version", { buildId: "v1" });
    await python.printed(/CURRENT/);
    expect(await server.ok("GET", "task-queues/emails/route?taskId=1&fresh=true")).toMatchObject({ lane });

    mkdirSync(join(queue, lane));
    function add(id, text) {
      writeFileSync(join(queue, id), text);
      renameSync(join(queue, id), join(queue, lane, `${id}.json`));
    }
    const status = async () => (await server.ok("GET", "worker-deployments/mailer/status")).versions[0];
    add("1", '{"to": "a@example.com"}');
    add("2", "{}");
    await expect
      .poll(status, PATIENTLY)
      .toMatchObject({ pollers: 1, backlog: 0, backlogReported: true, outcomes: { succeeded: 1, failed: 1 } });
    expect(existsSync(join(queue, lane, "2.failed"))).toBe(true);

    await server.kill();
    add("3", '{"to": "b@example.com"}');
    await python.printed(/v1 mails 'b@example.com'/);
    await server.restart();

    python.child.kill();
    expect((await python.finished).code).toBe(0);
    expect(await status()).toMatchObject({ pollers: 0, outcomes: { succeeded: 2, failed: 1 } });
  });
});
