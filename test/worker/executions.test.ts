import { afterEach, describe, expect, test } from "vitest";
import { clock } from "./support/clock.ts";
import { objectCalls, passThrough } from "./support/intercept.ts";
import { expectLogged } from "./support/logged.ts";
import { AUTO, executionStage, numbered, on, PINNED, pinTo, refusal, twoBuilds } from "./support/orders.ts";

afterEach(() => {
  objectCalls.around = passThrough;
});

const oneTime = (buildId) => ({ oneTime: { targetDeploymentVersion: on(buildId) } });

describe("behaviours", () => {
  test("pinned stays, auto-upgrade follows routing in every direction, and the epoch counts moves", async () => {
    const s = await twoBuilds();
    const first = await s.pin("pin");
    expect(first).toMatchObject({ deploymentVersion: on("a"), reason: "CURRENT", behavior: PINNED, epoch: 1 });
    await s.start("auto", { behavior: "AUTO_UPGRADE" });
    for (const [moves, buildId] of ["b", "a", ""].entries()) {
      await s.setCurrent(buildId);
      expect(await s.call("route", "pin")).toMatchObject({ lane: first.lane, reason: "PINNED", epoch: 1 });
      expect(await s.next("auto")).toBe(buildId || null);
      expect(await s.call("route", "auto")).toMatchObject({ behavior: AUTO, epoch: moves + 2 });
    }
  });

  test("a task shows as a transition until a worker completes it and declares the behaviour", async () => {
    const s = await twoBuilds();
    expect((await s.start("x")).behavior).toBeNull();
    await s.next("x");
    expect(await s.open("a")).toBe(0);
    await s.complete("x", "a", "auto_upgrade");
    await s.setCurrent("b");
    await s.next("x");
    expect((await s.execution("x")).versioningInfo).toMatchObject({
      deploymentVersion: on("a"),
      versionTransition: { deploymentVersion: on("b") },
      revisionNumber: "2",
    });
    await s.complete("x", "b", "pinned");
    expect((await s.execution("x")).versioningInfo).toEqual({
      behavior: PINNED,
      version: "d.b",
      deploymentVersion: on("b"),
      revisionNumber: "2",
    });
    expect(await s.open("b")).toBe(1);
    await s.complete("x");
    expect((await s.execution("x")).versioningInfo).toEqual({});
    expect(await s.open("b")).toBe(0);
  });

  test("a pin covers the other queues of its version, and no others", async () => {
    const s = await twoBuilds();
    await s.poll("a", { queue: "mail" });
    await s.poll("b", { queue: "mail" });
    await s.poll("b", { queue: "new" });
    await s.pin("x");
    await s.setCurrent("b");
    expect(await s.next("x", { taskQueue: "mail" })).toBe("a");
    expect(await s.next("x", { taskQueue: "new" })).toBe("b");
    expect(await s.next("x", { taskQueue: "nobody" })).toBeNull();
    expect(await s.call("route", "x")).toMatchObject({ deploymentVersion: on("a"), epoch: 1 });
  });

  test("defaultBehavior is inherited level by level, and a declared behaviour wins", async () => {
    const s = await twoBuilds();
    await s.ok("POST", "options", { options: { defaultBehavior: "pinned" } });
    expect((await s.start("namespace")).behavior).toBe(PINNED);
    expect((await s.start("declared", { behavior: "auto_upgrade" })).behavior).toBe(AUTO);
    expect((await s.start("off", { options: { defaultBehavior: null } })).behavior).toBeNull();
    await s.ok("POST", "worker-deployment-versions/d/a/options", { options: { defaultBehavior: "auto_upgrade" } });
    expect((await s.start("version")).behavior).toBe(AUTO);
    expect((await s.execution("version")).options.defaultBehavior).toEqual({ value: AUTO, from: "version" });
    expect(await s.open("a")).toBe(1);
  });
});

describe("overrides", () => {
  test("an override wins; once cleared, the declared behaviour applies where a task last completed", async () => {
    const s = await twoBuilds();
    await s.pin("x");
    await s.override("x", pinTo("b"));
    expect(await s.call("route", "x")).toMatchObject({ deploymentVersion: on("b"), reason: "OVERRIDE", epoch: 2 });
    expect([await s.open("a"), await s.open("b")]).toEqual([0, 1]);
    expect(await s.override("x", null)).toEqual({});
    expect(await s.call("route", "x")).toMatchObject({ deploymentVersion: on("a"), reason: "PINNED", epoch: 3 });
    await s.setCurrent("b");
    await s.override("x", { autoUpgrade: true });
    expect(await s.call("route", "x")).toMatchObject({ deploymentVersion: on("b"), behavior: AUTO });
    expect(await s.open("a")).toBe(0);
  });

  test("a one-time override lasts until a task completes on its target", async () => {
    const s = await twoBuilds();
    await s.pin("x");
    await s.override("x", oneTime("b"));
    await s.complete("x", "a", "pinned");
    expect(await s.next("x")).toBe("b");
    await s.complete("x", "b", "auto_upgrade");
    expect((await s.execution("x")).versioningInfo.versioningOverride).toBeUndefined();
    expect(await s.next("x")).toBe("a");
  });

  test("the answer has the spelling sent; describe has both, and can be sent back", async () => {
    const s = await twoBuilds();
    await s.pin("x");
    const pinned = (buildId) => ({ behavior: "PINNED_OVERRIDE_BEHAVIOR_PINNED", version: on(buildId) });
    const echo = async (sent) => (await s.override("x", sent)).versioningOverride;
    expect(await echo({ pinned: { behavior: "Pinned" } })).toEqual({ pinned: pinned("a") });
    expect(await echo({ auto_upgrade: true })).toEqual({ autoUpgrade: true });
    expect(await echo({ behavior: "auto_upgrade" })).toEqual({ behavior: AUTO });
    const deprecated = { behavior: PINNED, pinnedVersion: "d.b" };
    for (const pinnedVersion of ["d.b", "d:b", "d/b"])
      expect(await echo({ behavior: "pinned", pinnedVersion })).toEqual(deprecated);
    const described = (await s.execution("x")).versioningInfo.versioningOverride;
    expect(described).toEqual({ pinned: pinned("b"), ...deprecated });
    expect(await echo(described)).toEqual(described);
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

describe("children and continued runs", () => {
  test("a new execution gets the current build, and a child its parent's pin and options", async () => {
    const s = await twoBuilds();
    await s.poll("b", { queue: "new" });
    await s.pin("parent", { options: { executionTtlSeconds: 900 } });
    await s.setCurrent("b");
    expect((await s.pin("new")).deploymentVersion).toEqual(on("b"));
    const child = await s.start("child", { parentId: "parent" });
    expect(child).toMatchObject({ deploymentVersion: on("a"), behavior: PINNED, inheritedFrom: "parent" });
    expect((await s.start("far", { parentId: "parent", taskQueue: "new" })).deploymentVersion).toEqual(on("b"));
    await s.call("close", "parent");
    expect((await s.execution("child")).options.executionTtlSeconds).toEqual({ value: 900, from: "parent" });
    expect(await s.open("a")).toBe(1);
    for (const parentId of ["parent", "unknown"]) {
      const orphan = await s.start(`of-${parentId}`, { parentId });
      expect(orphan).toMatchObject({ deploymentVersion: on("b"), inheritedFrom: null });
    }
  });

  test("a child takes a pinned override, and not an auto-upgrade one", async () => {
    const s = await twoBuilds();
    await s.start("held", { versioningOverride: pinTo("b") });
    expect(await s.start("c1", { parentId: "held" })).toMatchObject({ deploymentVersion: on("b"), reason: "OVERRIDE" });
    await s.pin("freed", { versioningOverride: { autoUpgrade: true } });
    await s.setCurrent("b");
    expect(await s.start("c2", { parentId: "freed" })).toMatchObject({ deploymentVersion: on("b"), behavior: AUTO });
    expect((await s.execution("c2")).versioningInfo.versioningOverride).toBeUndefined();
  });

  test("a pending one-time override stays one-time in a child and in a continued run", async () => {
    const s = await twoBuilds();
    await s.start("x", { behavior: "auto_upgrade" });
    await s.override("x", oneTime("b"));
    await s.start("child", { parentId: "x" });
    await s.call("continue-as-new", "x");
    for (const id of ["child", "x"]) {
      expect((await s.execution(id)).versioningInfo.versioningOverride).toEqual(oneTime("b"));
      expect(await s.next(id)).toBe("b");
      await s.complete(id, "b");
      expect(await s.next(id)).toBe("a");
    }
  });

  test("continue-as-new keeps the pin unless it upgrades, and an override outlasts an upgrade", async () => {
    const s = await twoBuilds();
    await s.pin("x");
    await s.start("held", { versioningOverride: pinTo("a") });
    await s.setCurrent("b");
    expect(await s.call("continue-as-new", "x")).toMatchObject({ deploymentVersion: on("a"), epoch: 1 });
    const upgraded = await s.call("continue-as-new", "x", { upgrade: true, behavior: "pinned" });
    expect(upgraded).toMatchObject({ deploymentVersion: on("b"), behavior: PINNED, epoch: 2 });
    expect((await s.call("continue-as-new", "held", { upgrade: true })).deploymentVersion).toEqual(on("a"));
    expect([await s.open("a"), await s.open("b")]).toEqual([1, 1]);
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

  test("an unknown or closed execution is 404, never a new hash", async () => {
    const s = await twoBuilds();
    expect(refusal(await s.send("route", "x"))).toBe("404 EXECUTION_NOT_FOUND");
    await s.pin("closed");
    await s.call("close", "closed");
    for (const id of ["x", "closed"])
      for (const action of ["route", "complete-task", "continue-as-new", "update-options"])
        expect(refusal(await s.send(action, id)), action).toBe("404 EXECUTION_NOT_FOUND");
  });

  test("bad input is refused by name, and changes nothing", async () => {
    const s = await twoBuilds();
    await s.start("x");
    const before = await s.execution("x");
    const override = (versioningOverride) => ["update-options", "x", { versioningOverride }];
    for (const [action, id, fields, named] of [
      ["start", "", { taskQueue: "q" }, "executionId"],
      ["start", "y".repeat(1001), { taskQueue: "q" }, "executionId"],
      ["start", "\ud800", { taskQueue: "q" }, "executionId"],
      ["start", 1.5, { taskQueue: "q" }, "executionId"],
      ["start", "y", {}, "taskQueue"],
      ["start", "y", { taskQueue: "q", behaviour: "pinned" }, "behaviour"],
      ["start", "y", { taskQueue: "q", behavior: "sticky" }, "behavior"],
      ["start", "y", { taskQueue: "q", options: { executionTtlSeconds: 0 } }, "executionTtlSeconds"],
      ["start", "y", { taskQueue: "q", versioningOverride: pinTo("never") }, "never"],
      ["start-batch", undefined, { executions: [{ executionId: "y", taskQueue: "q" }, {}] }, "executionId"],
      ["close-batch", undefined, { executionIds: ["x", ""] }, "executionIds"],
      ["complete-task", "x", { deploymentOptions: on("a") }, "behavior"],
      ["complete-task", "x", { deploymentOptions: on("never"), behavior: "pinned" }, "never"],
      ["complete-task", "x", { deploymentOptions: { buildId: "a" }, behavior: "pinned" }, "deploymentName"],
      [...override({}), "versioningOverride"],
      [...override({ ...pinTo("a"), autoUpgrade: true }), "only one"],
      [...override({ pinned: { version: on("a") } }), "behavior"],
      [...override({ pinned: { behavior: "pinned" } }), "not pinned"],
      [...override({ behavior: "pinned", pinnedVersion: "nodot" }), "nodot"],
      [...override(pinTo("a", "nowhere")), "nowhere"],
      ["move", undefined, { from: "d.a", to: "d.a" }, "same"],
      ["move", undefined, { from: "nodot", to: "d.a" }, "nodot"],
      ["move", undefined, { from: "d.a" }, "to"],
    ]) {
      const { status, body } = await s.send(action, id, fields);
      expect.soft([status, body.message], JSON.stringify(fields)).toEqual([400, expect.stringContaining(named)]);
    }
    expect((await s.api("GET", "executions?nextPageToken=nonsense")).status).toBe(400);
    expect(await s.execution("x")).toEqual(before);
    expect(await s.stateOf("y")).toBe("EXECUTION_NOT_FOUND");
  });
});
