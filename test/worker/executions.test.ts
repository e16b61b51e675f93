import { afterEach, describe, expect, test } from "vitest";
import { clock } from "./support/clock.ts";
import { objectCalls, passThrough } from "./support/intercept.ts";
import { expectLogged } from "./support/logged.ts";
import { AUTO, executionStage, numbered, on, PINNED, pinTo, refusal, twoBuilds } from "./support/orders.ts";

afterEach(() => {
  objectCalls.around = passThrough;
});

const oneTime = (buildId) => ({ oneTime: { targetDeploymentVersion: on(buildId) } });

// The rules themselves are scenarios in test/unit/executions.
describe("the routes", () => {
  test("each carries its fields to the rules, and the shards' counts follow every change of pin", async () => {
    const s = await twoBuilds();
    const { lane } = await s.poll("a");
    await s.poll("b", { queue: "new" });
    const open = async () => [await s.open("a"), await s.open("b")];
    expect(await s.pin("x")).toMatchObject({
      deploymentVersion: on("a"),
      lane,
      reason: "CURRENT",
      behavior: PINNED,
      epoch: 1,
    });
    expect(await s.start("auto", { behavior: "AUTO_UPGRADE" })).toMatchObject({ behavior: AUTO });
    expect(await open()).toEqual([1, 0]);

    await s.setCurrent("b");
    expect(await s.call("route", "x")).toMatchObject({ lane, reason: "PINNED", epoch: 1 });
    expect([await s.next("auto"), await s.next("x", { taskQueue: "new" })]).toEqual(["b", "b"]);
    expect(await s.next("x", { taskQueueType: "activity" })).toBeNull();

    const deprecated = { behavior: PINNED, pinnedVersion: "d.b" };
    expect(await s.override("x", deprecated)).toEqual({ versioningOverride: deprecated });
    expect((await s.execution("x")).versioningInfo.versioningOverride).toMatchObject({
      pinned: { version: on("b") },
      ...deprecated,
    });
    expect(await open()).toEqual([0, 1]);
    expect(await s.override("x", null)).toEqual({});
    expect(await open()).toEqual([1, 0]);

    expect(await s.call("continue-as-new", "x")).toMatchObject({ deploymentVersion: on("a") });
    const upgraded = await s.call("continue-as-new", "x", { upgrade: true, behavior: "pinned" });
    expect(upgraded).toMatchObject({ deploymentVersion: on("b"), behavior: PINNED });
    await s.complete("auto", "b", "pinned");
    expect(await open()).toEqual([0, 2]);
    await s.complete("auto");
    expect(await open()).toEqual([0, 1]);
  });

  test("a shard reads the options of every level, and a parent from another shard while that is open", async () => {
    const s = await twoBuilds();
    await s.ok("POST", "options", { options: { defaultBehavior: "pinned" } });
    await s.ok("POST", "worker-deployment-versions/d/b/options", { options: { defaultBehavior: "auto_upgrade" } });
    await s.start("parent", { options: { executionTtlSeconds: 900 } });
    expect((await s.start("off", { options: { defaultBehavior: null } })).behavior).toBeNull();
    await s.setCurrent("b");
    const child = await s.start("child", { parentId: "parent" });
    expect(child).toMatchObject({ deploymentVersion: on("a"), behavior: PINNED, inheritedFrom: "parent" });
    await s.call("close", "parent");
    expect((await s.execution("child")).options.executionTtlSeconds).toEqual({ value: 900, from: "parent" });
    for (const parentId of ["parent", "unknown"]) {
      const orphan = await s.start(`of-${parentId}`, { parentId });
      expect(orphan).toMatchObject({ deploymentVersion: on("b"), inheritedFrom: null });
    }
    expect((await s.execution("of-parent")).options.defaultBehavior).toEqual({ value: AUTO, from: "version" });
  });

  test("a worker's key runs executions, but cannot override, clear or move", async () => {
    const s = await twoBuilds();
    const key = async (role) => (await s.ok("POST", "/api/v1/keys", { name: role, role })).token;
    const [worker, deployer] = [await key("worker"), await key("deployer")];
    const overridden = { taskQueue: "q", versioningOverride: pinTo("b") };
    expect((await s.send("start", "x", { taskQueue: "q" }, worker)).status).toBe(200);
    expect((await s.send("update-options", "x", { options: { executionTtlSeconds: 600 } }, worker)).status).toBe(200);
    for (const [action, id, fields] of [
      ["start", "y", overridden],
      ["start-batch", undefined, { executions: [{ executionId: "z", ...overridden }] }],
      ["update-options", "x", { versioningOverride: oneTime("b") }],
      ["update-options", "x", { versioningOverride: null }],
      ["move", undefined, { from: "d.b", to: "d.a" }],
    ]) {
      expect((await s.send(action, id, fields, worker)).status, action).toBe(403);
      expect((await s.send(action, id, fields, deployer)).status, action).toBe(200);
    }
  });
});

describe("repeats", () => {
  test("starts of one id at once, on two edges, give one execution", async () => {
    const s = await twoBuilds();
    const other = executionStage({ namespace: s.namespace });
    const race = (id, fields) =>
      Promise.all(
        [s, other, s, other].map((e) => e.send("start", id, { taskQueue: "q", behavior: "pinned", ...fields })),
      );
    expect((await race("x")).map(({ status }) => status).sort()).toEqual([200, 409, 409, 409]);
    expect((await race("y", { useExisting: true })).map(({ status }) => status)).toEqual([200, 200, 200, 200]);
    expect((await race("z", { requestId: "r" })).map(({ status }) => status)).toEqual([200, 200, 200, 200]);
    expect(await s.open("a")).toBe(3);
  });

  test("a late repeat of a start reopens nothing, and one of a close spares the next run", async () => {
    const s = await twoBuilds();
    const first = await s.pin("x", { requestId: "r" });
    await s.call("close", "x", { requestId: "r" });
    expect(await s.call("close", "x")).toEqual({});
    await s.setCurrent("b");
    expect(await s.pin("x", { requestId: "r" })).toEqual(first);
    expect(await s.stateOf("x")).toBe("CLOSED");
    expect((await s.send("start", "x", { taskQueue: "other", requestId: "r" })).body.code).toBe(3);
    expect((await s.pin("another", { requestId: "r" })).deploymentVersion).toEqual(on("b"));
    await s.pin("x");
    await s.call("close", "x", { requestId: "r" });
    expect(await s.stateOf("x")).toBe("OPEN");
  });
});

describe("batches", () => {
  test("a batch makes one call a shard, and a failed shard fails only its own items until a retry", async () => {
    const calls = [];
    expectLogged("Answer lost");
    let down = "v1/3/";
    const around = (call, proceed) => {
      if (call.to !== "SHARDS") return proceed();
      calls.push(call.name);
      return call.name.startsWith(down) ? proceed().then(() => Promise.reject(new Error("Answer lost"))) : proceed();
    };
    const s = await twoBuilds({ around });
    const executions = numbered(300).map((executionId) => ({ executionId, behavior: "pinned" }));
    const failed = (await s.startBatch(executions, { requestId: "r" })).filter(({ error }) => error);
    expect([calls.length, new Set(calls).size]).toEqual([16, 16]);
    expect(new Set(failed.map(({ error }) => error.code))).toEqual(new Set([14]));
    expect(failed.length).toBeLessThan(50);
    down = "none";
    expect((await s.startBatch(executions, { requestId: "r" })).filter(({ error }) => error)).toEqual([]);
    expect(await s.open("a")).toBe(300);
    calls.length = 0;
    const { results } = await s.call("close-batch", undefined, { executionIds: ["unknown", ...numbered(300)] });
    expect(calls.length).toBe(16);
    expect(results.map(({ error }) => error?.code)).toEqual([5, ...Array(300).fill(undefined)]);
    expect(await s.open("a")).toBe(0);
  });

  test("results are in order, with a failure in its place and children after their parents", async () => {
    const s = await twoBuilds();
    const batch = [
      { executionId: "p", versioningOverride: pinTo("b") },
      { executionId: "p" },
      { executionId: "bad", versioningOverride: pinTo("never") },
      { executionId: "child", parentId: "p" },
      { executionId: "grandchild", parentId: "child" },
      { executionId: 7 },
    ];
    const results = await s.startBatch(batch, { requestId: "r" });
    expect(results.map((one) => one.error?.code ?? one.deploymentVersion.buildId)).toEqual(["b", 6, 9, "b", "b", "a"]);
    expect(await s.startBatch(batch, { requestId: "r" })).toEqual(results);
    expect([await s.stateOf("bad"), await s.stateOf("7")]).toEqual(["EXECUTION_NOT_FOUND", "OPEN"]);
  });
});

test("with D1 down, open executions go on and starts fail", async () => {
  const link = { around: passThrough };
  const s = await twoBuilds({ around: (call, proceed) => link.around(call, proceed) });
  await s.pin("pin");
  await s.start("auto", { behavior: "auto_upgrade" });
  expectLogged("D1 is unreachable");
  link.around = objectCalls.around = (call, proceed) =>
    call.to === "DB" ? Promise.reject(new Error("D1 is unreachable")) : proceed();
  clock.advance(5000);
  expect(await s.next("pin")).toBe("a");
  expect(await s.call("route", "auto")).toMatchObject({ deploymentVersion: on("a"), stale: true });
  await s.complete("pin", "a", "pinned");
  await s.call("continue-as-new", "pin");
  await s.call("close", "pin");
  expect(await s.stateOf("pin")).toBe("CLOSED");
  const refused = await s.send("start", "new", { taskQueue: "q", behavior: "pinned" });
  expect([refused.status, refused.headers.has("retry-after")]).toEqual([503, true]);
  link.around = objectCalls.around = passThrough;
  clock.advance(5000);
  expect((await s.pin("new")).stale).toBeUndefined();
});

describe("input", () => {
  test("ids are kept exactly", async () => {
    const s = await twoBuilds();
    const ids = [
      "a",
      "A",
      " a",
      "\u00e9",
      "e\u0301",
      "a/b?c=%2F&+#",
      "'; --",
      "__proto__",
      "a\0b",
      "a\0c",
      "\u00e9".repeat(500),
    ];
    expect((await s.pinAll(ids)).filter(({ error }) => error)).toEqual([]);
    for (const id of ids) expect((await s.execution(id)).executionId).toBe(id);
  });

  test("an execution is not found before its namespace has shards", async () => {
    expect(refusal(await executionStage().send("route", "x"))).toBe("404 EXECUTION_NOT_FOUND");
  });

  test("what a shard refuses is named, and changes nothing", async () => {
    const s = await twoBuilds();
    await s.start("x");
    const before = await s.execution("x");
    for (const [action, id, fields, refused, named] of [
      ["route", "y", {}, "404 EXECUTION_NOT_FOUND", '"y"'],
      ["start", "y", { taskQueue: "q", versioningOverride: pinTo("never") }, "400 VERSION_LACKS_QUEUE", "never"],
      ["complete-task", "x", { deploymentOptions: on("never"), behavior: "pinned" }, "400 VERSION_GONE", "never"],
      ["update-options", "x", { versioningOverride: pinTo("a", "nowhere") }, "400 VERSION_LACKS_QUEUE", "nowhere"],
      [
        "update-options",
        "x",
        { versioningOverride: { pinned: { behavior: "pinned" } } },
        "400 NOT_PINNED",
        "not pinned",
      ],
    ]) {
      const answer = await s.send(action, id, fields);
      expect([refusal(answer), answer.body.message]).toEqual([refused, expect.stringContaining(named)]);
    }
    expect(await s.execution("x")).toEqual(before);
    expect(await s.stateOf("y")).toBe("EXECUTION_NOT_FOUND");
  });
});
