import { afterEach, describe, expect, test, vi } from "vitest";
import { LIMITS } from "../../src/core/limits.ts";
import { clock } from "./support/clock.ts";
import { expectLogged } from "./support/logged.ts";
import { executionStage, inOneShard, numbered, on, pinTo, refusal, stopTime, twoBuilds } from "./support/orders.ts";

const { versionsPerDeployment } = LIMITS;
afterEach(() => {
  vi.restoreAllMocks();
  Object.assign(LIMITS, { versionsPerDeployment });
});

const statusOf = (s) => s.ok("GET", "worker-deployments/d/status");
const move = (s, fields) => s.call("move", undefined, { from: on("a"), to: on("b"), ...fields });

async function listed(s, query) {
  const ids = [];
  let token = "";
  do {
    const page = await s.ok("GET", `executions?${query}&nextPageToken=${encodeURIComponent(token)}`);
    ids.push(...page.executions.map(({ executionId }) => executionId));
    token = page.nextPageToken;
  } while (token);
  return ids;
}

describe("drainage", () => {
  test("one pin holds a demoted build until it closes; auto-upgrade executions do not", async () => {
    const s = await twoBuilds();
    await s.pin("x");
    await s.start("auto", { behavior: "auto_upgrade" });
    await s.setCurrent("b");
    expect(await s.version("a")).toMatchObject({ openExecutions: 1, safeToStop: false });
    await s.leave("a");
    await s.pass(60_000);
    expect(await s.status("a")).toBe("DRAINING");
    expect((await s.version("a")).blockers).toEqual(["it has 1 open execution pinned to it"]);
    expect(refusal(await s.api("DELETE", "worker-deployment-versions/d/a"))).toBe("400 NOT_DRAINED");
    await s.call("close", "x");
    await s.drained("a");
    expect(await s.version("a")).toMatchObject({ openExecutions: 0, safeToStop: true, blockers: [] });
  });

  test("a deliberate pin makes a drained build draining until it closes", async () => {
    const s = await twoBuilds();
    await s.setCurrent("b");
    await s.drained("a");
    await s.start("o-9", { versioningOverride: pinTo("a") });
    expect(await s.status("a")).toBe("DRAINING");
    await s.pass(60_000);
    expect(await s.status("a")).toBe("DRAINING");
    await s.call("close", "o-9");
    await s.drained("a");
  });

  test("status shows pins as stranded when their pollers go silent or their build is deleted; none moves", async () => {
    const s = await twoBuilds();
    await s.pinAll(numbered(3));
    await s.setCurrent("b");
    await s.poll("a", { backlogs: { a: 2 } });
    expect(await statusOf(s)).toMatchObject({
      current: "b",
      versions: [
        { buildId: "b", share: 100, openExecutions: 0, safeToStop: false },
        { buildId: "a", share: 0, pollers: 1, backlog: 2, openExecutions: 3, stranded: 0, safeToStop: false },
      ],
    });
    await s.pass(200_000);
    expect((await statusOf(s)).versions[1]).toMatchObject({ pollers: 0, openExecutions: 3, stranded: 3 });
    await s.ok("DELETE", "worker-deployment-versions/d/a?skipDrainage=true");
    expect((await statusOf(s)).deletedVersions).toEqual([{ buildId: "a", stranded: 3 }]);
    expect(await s.next("o-0")).toBe("a");
    expect(await move(s)).toEqual({ moved: 3, remaining: 0 });
    expect((await statusOf(s)).deletedVersions).toEqual([]);
    expect((await s.api("GET", "worker-deployments/nowhere/status")).status).toBe(404);
  });

  test("at the version limit drained builds make room, and pinned ones are listed as blockers", async () => {
    Object.assign(LIMITS, { versionsPerDeployment: 3 });
    const s = executionStage();
    for (const n of [1, 2, 3, 4, 5]) {
      await s.poll(`v${n}`);
      await s.setCurrent(`v${n}`);
      await s.leave(`v${n}`);
      if (n > 1) await s.drained(`v${n - 1}`);
    }
    for (const buildId of ["v3", "v4"]) await s.start(buildId, { versioningOverride: pinTo(buildId) });
    const refused = await s.api("POST", "task-queues/q/poll", { identity: "w", deploymentOptions: on("v6") });
    expect(refusal(refused)).toBe("429 LIMIT_REACHED");
    expect(refused.body.message).toMatch(/"v3": it has 1 open execution.*"v4": it has 1 open execution/);
    await s.call("close", "v4");
    await s.drained("v4");
    await s.poll("v6");
    expect((await statusOf(s)).versions.map(({ buildId }) => buildId)).toEqual(["v6", "v5", "v3"]);
  });
});

describe("list", () => {
  test("pages hold each open pin once, oldest first, though many share a start time", async () => {
    const s = await twoBuilds();
    expect(await listed(s, "")).toEqual([]);
    stopTime();
    await s.pin("oldest");
    clock.advance(1);
    await s.pinAll(numbered(60));
    await s.start("on-b", { versioningOverride: pinTo("b") });
    await s.start("auto", { behavior: "auto_upgrade" });
    await s.call("close", "o-59");
    clock.advance(1);
    await s.pin("newest");
    const all = await listed(s, "pageSize=1000");
    expect([all[0], all.at(-1)]).toEqual(["oldest", "newest"]);
    expect(all.slice(1, -1).sort()).toEqual([...numbered(59), "on-b"].sort());
    expect(await listed(s, "pageSize=7")).toEqual(all);
    expect(await listed(s, "deploymentName=d&buildId=b")).toEqual(["on-b"]);
    expect(await listed(s, "deploymentName=other")).toEqual([]);
  });

  test("a list or a count fails if a shard does, and is never short", async () => {
    const s = await twoBuilds();
    await s.pin("x");
    expectLogged("Down");
    const around = (call, proceed) => (call.name?.startsWith("v1/3/") ? Promise.reject(new Error("Down")) : proceed());
    const edge = executionStage({ namespace: s.namespace, around });
    for (const path of ["executions", "worker-deployment-versions/d/a", "worker-deployments/d/status"])
      expect((await edge.api("GET", path)).status, path).toBe(503);
  });
});

describe("move", () => {
  test("it works in bounded pages; a dry run and a repeat move nothing", async () => {
    const s = await twoBuilds();
    const ids = inOneShard(100);
    await s.pinAll(ids);
    await s.setCurrent("b");
    const page = { moved: 64, remaining: 36 };
    expect(await move(s, { dryRun: true, requestId: "r" })).toEqual({ ...page, dryRun: true });
    expect(await s.open("b")).toBe(0);
    expect(await Promise.all([move(s, { requestId: "r" }), move(s, { requestId: "r" })])).toEqual([page, page]);
    expect(await s.open("b")).toBe(64);
    expect((await s.send("move", undefined, { from: "d.b", to: "d.a", requestId: "r" })).body.code).toBe(3);
    expect(await move(s, { from: "d:a", to: "d/b" })).toEqual({ moved: 36, remaining: 0 });
    expect(await s.call("route", ids[0])).toMatchObject({ deploymentVersion: on("b"), reason: "OVERRIDE", epoch: 2 });
    await s.drained("a");
  });

  test("it does not begin if the target lacks a queue that a pin needs", async () => {
    const s = await twoBuilds();
    await s.poll("a", { queue: "mail" });
    await s.pinAll(numbered(20));
    await s.pin("letter", { taskQueue: "mail" });
    expect(refusal(await s.send("move", undefined, { from: "d.a", to: "d.b" }))).toBe("400 VERSION_LACKS_QUEUE");
    expect(await s.open("a")).toBe(21);
  });
});
