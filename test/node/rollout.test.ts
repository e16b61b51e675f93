import { rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, test, vi } from "vitest";
import { versioned } from "../../src/adapters/bullmq/index.ts";
import { type RunningBroker, startRedis } from "../support/brokers.ts";
import { lacks } from "../support/programs.ts";
import { rampline, TestServer, tempFolder } from "../support/server.ts";
import { until } from "./adapters/shop.ts";

// The cases mostly wait, so all run at once.
vi.setConfig({ maxConcurrency: 10 });

const NO_REDIS = lacks("redis-server");
const folder = tempFolder();
let server: TestServer;
let redis: RunningBroker | undefined;

beforeAll(async () => {
  [server, redis] = await Promise.all([TestServer.start(), NO_REDIS ? undefined : startRedis()]);
});
afterAll(async () => {
  await Promise.all([server?.stop(), redis?.stop()]);
  rmSync(folder, { recursive: true });
});

/** One deployment, with a queue of the same name. */
function stage(name, { expect }, on = server) {
  const path = `worker-deployments/${name}`;
  const report = (action, buildId, more = {}) =>
    on.ok("POST", `task-queues/${name}/${action}`, {
      identity: `worker-${Buffer.from(buildId).toString("hex")}`,
      deploymentOptions: { deploymentName: name, buildId },
      ...more,
    });
  const post = (action, body = {}) => on.ok("POST", `${path}/${action}`, body);

  /** `exits` checks the exit code, and returns all that was printed. */
  function start(line) {
    const env = { RAMPLINE_URL: on.url, RAMPLINE_TOKEN: on.token, FORCE_COLOR: "0" };
    const { child, finished } = rampline(Array.isArray(line) ? line : line.split(" "), { env, cwd: folder });
    let progress = "";
    child.stderr.on("data", (text) => (progress += text));
    return {
      child,
      finished,
      says: (words) => until(() => expect(progress).toContain(words)),
      async exits(exitCode) {
        const { code, stdout, stderr } = await finished;
        expect(code, stdout + stderr).toBe(exitCode);
        return stdout + stderr;
      },
    };
  }

  return {
    report,
    post,
    start,
    run: (line, exitCode = 0) => start(line).exits(exitCode),
    status: () => on.ok("GET", `${path}/status`),
    async deploy(...builds) {
      for (const buildId of builds) await report("poll", buildId);
      await post("set-current-version", { buildId: builds[0] });
    },
  };
}

/** A steady flow of jobs, with a healthy v1 as current and a v2 that does what `canary` does. */
async function shop(name, context, canary) {
  const scene = stage(name, context);
  const service = { url: server.url, token: server.token, deployment: name, reportSeconds: 1 };
  const connection = { host: redis.host, port: redis.port };
  const finishedOn = new Map();
  const workers = Object.entries({ v1: () => {}, v2: canary }).map(([buildId, work]) => {
    const handler = async ({ data }) => {
      await work(data.number);
      finishedOn.set(data.number, buildId);
    };
    return new (versioned({ ...service, buildId }).Worker)(name, handler, { connection });
  });
  await Promise.all(workers.map((worker) => worker.waitUntilReady()));
  await until(() => scene.post("set-current-version", { buildId: "v1" }));
  await until(async () => context.expect((await scene.status()).versions.map((one) => one.pollers)).toEqual([1, 1]));

  const queue = new (versioned(service).Queue)(name, { connection });
  let [added, isOpen] = [0, true];
  const producing = (async () => {
    for (; isOpen; await sleep(20)) await queue.add("job", { number: added++ }, { attempts: 1000, backoff: 1000 });
  })();
  context.onTestFinished(async () => {
    isOpen = false;
    await producing;
    await Promise.all([queue.close(), ...workers.map((worker) => worker.close(true))]);
  });
  async function finishAllBut(count) {
    isOpen = false;
    await producing;
    await until(() => context.expect(finishedOn.size).toBe(added - count));
  }
  return { ...scene, finishedOn, finishAllBut };
}

describe.concurrent("rollouts", () => {
  const onRedis = test.skipIf(NO_REDIS);

  onRedis("a build that fails one job in five is rolled back, and the old build finishes its jobs", async (context) => {
    const { expect } = context;
    const failed = new Set();
    const { run, finishedOn, finishAllBut } = await shop("failing", context, (number) => {
      if (number % 5 > 0) return;
      failed.add(number);
      throw new Error("a fault");
    });
    const evidence = /build "v2" failed \d+ of \d+ tasks \(.*%\), and build "v1" failed 0 of/;
    const printed = await run("rollout start failing v2 --steps 50:1h --wait", 6);
    expect(printed).toContain('was rolled back. Build "v2" fails more often than chance explains.');
    expect(printed).toMatch(evidence);
    const [history, status] = await Promise.all([run("history failing"), run("status failing"), finishAllBut(0)]);
    expect(new Set([...failed].map((number) => finishedOn.get(number)))).toEqual(new Set(["v1"]));
    expect(history.split("\n").find((line) => line.includes('rolled back the rollout of build "v2"'))).toMatch(
      evidence,
    );
    expect(status).toMatch(/all new work goes to build "v1".*The rollout of build "v2" was rolled back at/s);
  });

  onRedis("so is a build that hangs", async (context) => {
    const { run, finishedOn, finishAllBut } = await shop("hanging", context, () => new Promise(() => {}));
    const printed = await run("rollout start hanging v2 --steps 50:1s --stuck-after 3s --wait", 6);
    context.expect(printed).toMatch(/was rolled back\. Build "v2" had work on queue .* but no outcome for 3 s/);
    // Its worker still holds the one job that it took.
    await finishAllBut(1);
    context.expect(new Set(finishedOn.values())).toEqual(new Set(["v1"]));
  });

  onRedis("a healthy build is promoted, and asking again changes nothing", async (context) => {
    const { expect } = context;
    const { start, run, status, finishAllBut } = await shop("healthy", context, () => {});
    const waiting = start("rollout start healthy v2 --steps 40:1s,80:1s --wait --json");
    await waiting.exits(0);
    const { stdout, stderr } = await waiting.finished;
    const { rollout } = JSON.parse(stdout);
    expect(rollout).toMatchObject({ state: "COMPLETED", step: 1 });
    expect(rollout.evidence.canary.succeeded).toBeGreaterThanOrEqual(40);
    expect(stderr).toContain("step 1 of 2 at 40%");
    expect(stderr).not.toContain("\r");
    expect(await status()).toMatchObject({ current: "v2", ramp: null });
    const [again] = await Promise.all([run("rollout start healthy v2 --steps 40:1s --wait"), finishAllBut(0)]);
    expect(again).toContain("is current already");
  });

  test("a rollout, and the wait for it, go on after kill -9 of the server", async (context) => {
    const own = await TestServer.start();
    context.onTestFinished(() => own.stop());
    const { deploy, start, report, status } = stage("killed", context, own);
    await deploy("a", "b");
    // The first step needs an outcome, so it cannot end before the restart.
    const waiting = start("rollout start killed b --steps 10:1s,50:1s --min-tasks 1 --wait");
    await waiting.says("step 1 of 2");
    await own.kill();
    await waiting.says("the server is not answering");
    await own.restart();
    let succeeded = 0;
    await until(async () => {
      await report("poll", "b", { outcomes: { succeeded: ++succeeded, failed: 0 } });
      context.expect((await status()).current).toBe("b");
    }, 300);
    context.expect(await waiting.exits(0)).toContain("was promoted");
  });

  test("a wait is for its own rollout: superseded is 6 though the next is promoted, and a time-out is 5", async (context) => {
    const { expect } = context;
    const { deploy, start, run, post, status } = stage("raced", context);
    await deploy("a", "b", "c");
    expect(await run("rollout start raced b --steps 5:1h --timeout 0.2", 5)).toContain("step 1 of 1 at 5%");
    expect((await status()).rollout.state).toBe("RUNNING");
    const waiting = start("rollout start raced b --steps 5:1h --wait --json");
    await waiting.says("under way already");
    await post("rollout", { buildId: "c", steps: [{ percentage: 5, holdSeconds: 3600 }] });
    await post("rollout/promote");
    await waiting.exits(6);
    const { rollout } = JSON.parse((await waiting.finished).stdout).error.details;
    expect(rollout).toMatchObject({ buildId: "b", state: "SUPERSEDED" });
  });

  test("a wait is 0 if its rollout was promoted, though another began before it looked", async (context) => {
    const { deploy, start, post } = stage("overtaken", context);
    await deploy("a", "b", "c");
    const waiting = start("rollout start overtaken b --steps 5:1h --wait");
    await waiting.says("step 1 of 1");
    waiting.child.kill("SIGSTOP");
    try {
      await post("rollout/promote");
      await post("rollout", { buildId: "c", steps: [{ percentage: 5, holdSeconds: 3600 }] });
    } finally {
      waiting.child.kill("SIGCONT");
    }
    context.expect(await waiting.exits(0)).toContain('build "b" of "overtaken" was promoted');
  });

  test("a build with a quote, an escape sequence and a line break stays text", async (context) => {
    const { expect } = context;
    const build = 'b"\x1b[2J\x9b1m\nforged';
    const { deploy, start, run } = stage("odd", context);
    await deploy("a", build);
    const waiting = start(["rollout", "start", "odd", build, "--steps", "5:1h", "--wait"]);
    await waiting.says("step 1 of 1");
    const printed = [await run("rollout pause odd")];
    printed.push(...(await Promise.all([run("rollout status odd"), run("status odd")])));
    expect(printed[1]).toContain("is paused: step 1 of 1 at 5%");
    printed.push(await run("rollout abort odd"), await waiting.exits(6), await run("history odd"));
    expect(printed[4]).toContain("was aborted. Since the rollout began");
    expect(printed[5]).toMatch(
      /aborted the rollout .*Since the rollout began.*paused the rollout.*started the rollout/s,
    );
    for (const text of printed) {
      expect(text).toContain(String.raw`"b\"\u001b[2J\u009b1m\nforged"`);
      expect(text).not.toMatch(/[^\P{Cc}\n]|^forged/mu);
    }
  });

  test("a dry run, bad steps and a build whose pollers have gone start nothing", async (context) => {
    const { expect } = context;
    const { deploy, report, run, status } = stage("refused", context);
    await deploy("a", "b", "gone");
    await report("leave", "gone");
    expect(await run("rollout start refused b --steps 5:10m --no-guard --dry-run --wait")).toBe(
      'Dry run: would start a rollout of build "b" of "refused": 5% for 10m, then current. Guard: off.\n',
    );
    expect(await run("rollout start refused gone --steps 5:1m", 3)).toContain("--allow-no-pollers");
    expect(await run("rollout start refused b --steps 5,25", 2)).toContain("PERCENT:DURATION");
    expect(await run("rollout status refused --wait", 2)).toContain("has had no rollout");
    expect(await status()).toMatchObject({ rollout: null, ramp: null });
  });

  test("a manifest starts its rollout once, whether that is under way, completed or rolled back", async (context) => {
    const { expect } = context;
    const { deploy, run, post, report, status } = stage("applied", context);
    await deploy("a", "b", "c");
    const manifest = (current, build) =>
      `deployments:\n  applied:\n    current: ${current}\n    ramp:\n      build: ${build}\n      steps: 5:0s,25:1h\n`;
    async function changesNothing(text) {
      const { revisionNumber } = await status();
      const answer = await server.ok("POST", "apply", { manifest: text });
      expect([answer.changes, (await status()).revisionNumber]).toEqual([[], revisionNumber]);
      return answer;
    }
    writeFileSync(join(folder, "applied.yaml"), manifest("a", "b"));
    expect(await run("apply -f applied.yaml")).toContain(
      "+ steps: 5% for 0s, 25% for 1h, then current\n  + guard: false",
    );
    await changesNothing(manifest("a", "b"));
    await report("poll", "b", { outcomes: { succeeded: 20, failed: 0 } });
    await until(async () => expect((await status()).ramp.percentage).toBe(25));
    await changesNothing(manifest("a", "b"));
    await post("rollout/promote");
    await changesNothing(manifest("a", "b"));

    await server.ok("POST", "apply", { manifest: manifest("b", "c") });
    await report("poll", "c", { outcomes: { succeeded: 0, failed: 15 } });
    await report("poll", "b", { outcomes: { succeeded: 500, failed: 0 } });
    await until(async () => expect((await status()).rollout).toMatchObject({ buildId: "c", state: "ROLLED_BACK" }));
    expect((await changesNothing(manifest("b", "c"))).held).toMatchObject([{ reason: "ROLLED_BACK" }]);
  });

  test("a manifest's rollout is deferred until its build polls", async (context) => {
    const { expect } = context;
    const { deploy, run, report, status } = stage("late", context);
    await deploy("a");
    const rollout = { steps: [{ percentage: 5, holdSeconds: 600 }], guard: false };
    const manifest = { deployments: { late: { ramp: { build: "b", ...rollout } } } };
    const { deferred } = await server.ok("POST", "apply", { manifest, deferralAllowed: true });
    expect(deferred).toMatchObject([{ reason: "ABSENT_PREREQ", pending: true, proposed: { rollout } }]);
    expect(await run("deferred show late")).toContain("steps: 5% for 10m, then current; guard: off");
    expect((await status()).rollout).toBeNull();
    await report("poll", "b");
    await until(async () => expect((await status()).rollout).toMatchObject({ state: "RUNNING", ...rollout }));
  });
});
