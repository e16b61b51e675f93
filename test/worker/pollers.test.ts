import { abortAllDurableObjects } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { describe, expect, test, vi } from "vitest";
import { serverAuthor } from "../../src/core/deployment/history.ts";
import { unwrap } from "../../src/core/refusal.ts";
import { clock } from "./support/clock.ts";
import { stage } from "./support/stage.ts";

// Time stands still unless a test skips it, so a slow machine expires nothing by accident.
let now = Date.now();
Object.assign(clock, { now: () => now, advance: (ms) => (now += ms) });
const sleeps = vi.spyOn(clock, "sleep");

const V = "worker-deployment-versions/d";
const DAY = 86_400_000;

const eventually = (check) => vi.waitFor(check, 20_000);
const drains = (s, build = "a") => eventually(async () => expect(await s.status(build)).toBe("DRAINED"));
const short = (status) => status.split("_").at(-1);
const backlog = async (s, build = "a") => (await s.version(build)).backlog;
const identities = async (s, build = "a") => (await s.version(build)).pollers.map(({ identity }) => identity);
const lanesIn = ({ lanes }) =>
  Object.fromEntries(lanes.map((lane) => [lane.buildId, short(lane.status) + (lane.forward ? " forward" : "")]));

/** Build b has just replaced a. */
async function replaced(reportOfA) {
  const s = stage();
  await s.poll("a", reportOfA);
  await s.poll("b");
  await s.setCurrent("a");
  await s.setCurrent("b");
  return s;
}

describe("long polls", () => {
  /** Returns once the poll has gone back to sleep twice with no answer. */
  async function waiting(poll) {
    const { cursor } = await poll({});
    sleeps.mockClear();
    const answered = vi.fn((answer) => answer);
    const answer = poll({ cursor, waitSeconds: 25 }).then(answered);
    await eventually(() => expect(sleeps.mock.calls.length).toBeGreaterThan(1));
    expect(answered).not.toHaveBeenCalled();
    return { cursor, answer };
  }

  test("a producer's poll wakes within a second of a change made on another edge", async () => {
    const s = stage();
    await s.poll("a");
    const producer = stage({ namespace: s.namespace });
    const { answer } = await waiting((fields) => producer.ok("POST", "task-queues/q/poll", fields));
    await s.ramp("a", 10, { salt: "s" });
    clock.advance(1000);
    expect(await answer).toMatchObject({
      lane: "q",
      versioningInfo: { rampingVersion: "d.a", rampingVersionPercentage: 10, salt: "s", currentLane: "q" },
    });
  });

  test("a poll wakes when a lane's status changes, though routing does not", async () => {
    const s = await replaced();
    const { answer } = await waiting((fields) => s.poll("a", fields));
    await s.pass(1000);
    await drains(s);
    clock.advance(1000);
    expect(short((await answer).status)).toBe("DRAINED");
  });

  test("a poll times out with the same cursor, and another cursor does not wait", async () => {
    const s = stage();
    const { cursor, answer } = await waiting((fields) => s.poll("a", fields));
    await s.poll("a", { identity: "second", backlogs: { a: 4 } });
    clock.advance(25_000);
    expect(await answer).toMatchObject({ cursor });
    expect(await s.poll("a", { cursor: "old", waitSeconds: 25 })).toMatchObject({ cursor });
  });
});

describe("lanes", () => {
  test("exactly the lanes that take no new work are marked forward", async () => {
    const s = stage();
    await s.poll("elsewhere", { queue: "other" });
    await s.poll("a");
    const lanes = async () => lanesIn(await s.poll("b"));
    expect(await lanes()).toEqual({ a: "INACTIVE forward", b: "INACTIVE forward", __unversioned__: "CURRENT" });
    await s.setCurrent("a");
    await s.ramp("b", 10);
    expect(await lanes()).toEqual({ a: "CURRENT", b: "RAMPING", __unversioned__: "INACTIVE forward" });
    await s.ramp("b", 100);
    expect(await lanes()).toMatchObject({ a: "CURRENT forward", b: "RAMPING" });
    await s.ramp("", 10);
    expect(await lanes()).toEqual({ a: "CURRENT", b: "DRAINING forward", __unversioned__: "RAMPING" });
  });

  test("a deleted version's lane is listed for a day", async () => {
    const s = await replaced();
    await s.leave("a");
    await s.ok("DELETE", `${V}/a?skipDrainage=true`);
    await s.pass(DAY - 1);
    expect(lanesIn(await s.poll("b"))).toMatchObject({ a: "DELETED forward" });
    await s.pass(60_000);
    expect(lanesIn(await s.poll("b"))).not.toHaveProperty("a");
  });
});

describe("liveness", () => {
  test("an unversioned poll and a leave register nothing", async () => {
    const s = stage();
    const deploymentOptions = { deploymentName: "d", buildId: "a", workerVersioningMode: "unversioned" };
    expect(await s.poll("a", { deploymentOptions })).toMatchObject({ lane: "q" });
    expect(await s.leave("a")).toEqual({});
    expect((await s.api("GET", "worker-deployments/d")).status).toBe(404);
    await s.poll("a");
    const before = [await s.describe(), await s.version("a")];
    await s.leave("unknown", { backlogs: { unknown: 3 }, outcomes: { failed: 1 } });
    await s.leave("a", { queue: "unknown", backlogs: { a: 3 }, outcomes: { failed: 1 } });
    expect([await s.describe(), await s.version("a")]).toEqual(before);
  });

  test("a leave takes one poller away at once, may be repeated, and its report counts", async () => {
    const s = stage();
    for (const identity of ["one", "two"]) await s.poll("a", { identity });
    for (const identity of ["one", "one", "stranger"]) await s.leave("a", { identity, backlogs: { a: 2 } });
    await abortAllDurableObjects();
    expect([await identities(s), await backlog(s)]).toEqual([["two"], 2]);
  });

  test("a silent poller is gone after its version's time to live, and null means never", async () => {
    const s = stage();
    for (const build of "ab") await s.poll(build);
    await s.ok("POST", `${V}/b/options`, { options: { pollerTtlSeconds: null } });
    await s.pass(119_999);
    expect(await identities(s)).toEqual(["a@q"]);
    await s.pass(1);
    expect(await identities(s)).toEqual([]);
    await s.pass(30 * DAY);
    expect(await identities(s, "b")).toEqual(["b@q"]);
  });

  test("restarts neither lose a live poller nor keep a silent one for ever", async () => {
    const s = stage();
    for (const identity of ["steady", "silent"]) await s.poll("a", { identity });
    for (let beat = 0; beat < 8; beat++) {
      await s.pass(25_000);
      await s.poll("a", { identity: "steady" });
      await abortAllDurableObjects();
    }
    await s.pass(119_999);
    expect(await identities(s)).toEqual(["steady"]);
    await s.pass(30_001);
    await abortAllDurableObjects();
    expect(await identities(s)).toEqual([]);
  });
});

describe("reports", () => {
  test("a backlog is a count or its parts, from any poller, and adds up over queues", async () => {
    const s = await replaced();
    await s.poll("b", { backlogs: { a: { ready: 1, running: 2, delayed: 4, blocked: 8 }, b: 5, unknown: 9 } });
    await s.poll("a", { queue: "other", backlogs: { a: 16, __unversioned__: 100 } });
    expect([await backlog(s), await backlog(s, "b")]).toEqual([31, 5]);
    await s.poll("a", { identity: "unversioned", deploymentOptions: { deploymentName: "d" }, backlogs: { b: 7 } });
    expect(await backlog(s, "b")).toBe(7);
  });

  test("a live poller's count stands until it reports another", async () => {
    const s = await replaced({ backlogs: { a: 5 } });
    await s.pass(1000);
    await s.poll("b", { backlogs: { a: 0 } });
    await s.poll("a");
    await s.poll("a", { backlogs: { b: 0 } });
    await abortAllDurableObjects();
    await s.pass(1000);
    expect([await backlog(s), await s.status("a")]).toEqual([5, "DRAINING"]);
    await s.poll("a", { backlogs: { a: 0 } });
    await drains(s);
  });

  test("a gone poller's count stands until anyone reports later", async () => {
    const s = await replaced({ backlogs: { a: 5 } });
    await s.pass(2 * DAY);
    await s.poll("b", { identity: "new" });
    expect([await backlog(s), await s.status("a")]).toEqual([5, "DRAINING"]);
    await s.poll("b", { backlogs: { a: 0 } });
    await drains(s);
  });

  test("an overtaken count lapses with its poller, and the version drains with no further request", async () => {
    const s = await replaced({ backlogs: { a: 5 } });
    await s.pass(100_000);
    await s.poll("b", { backlogs: { a: 0 } });
    await s.pass(20_000);
    await drains(s);
  });

  test("outcomes are running totals for each identity, so a repeated or late one counts once", async () => {
    const s = stage();
    for (const succeeded of [3, 10, 10, 4]) await s.poll("a", { outcomes: { succeeded, failed: 1 } });
    await abortAllDurableObjects();
    for (const _ of [1, 2]) await s.leave("a", { outcomes: { succeeded: 11, failed: 1 } });
    await s.poll("a", { identity: "restarted", outcomes: { succeeded: 2, failed: 2 } });
    expect((await s.version("a")).lanes).toMatchObject([{ backlog: null, outcomes: { succeeded: 13, failed: 3 } }]);
  });
});

describe("drainage", () => {
  test("a fleet that never reports drains once routing has moved on, and describe says why", async () => {
    const s = await replaced();
    await s.pass(999);
    expect([await s.status("a"), (await s.version("a")).safeToStop]).toEqual(["DRAINING", false]);
    await s.pass(1);
    await drains(s);
    expect(await s.version("a")).toMatchObject({
      safeToStop: true,
      blockers: [],
      notes: [expect.stringContaining("No poller reports")],
    });
    expect(await s.version("b")).toMatchObject({ safeToStop: false });
  });

  test("each reported lane needs a 0 that arrived after routing moved on", async () => {
    const empty = { backlogs: { a: 0 } };
    const s = await replaced(empty);
    await s.pass(999);
    for (const queue of ["q", "other"]) await s.poll("a", { queue, ...empty });
    await s.pass(60_000);
    expect((await s.version("a")).blockers).toHaveLength(2);
    await s.poll("a", empty);
    await abortAllDurableObjects();
    await s.pass(1000);
    expect((await s.version("a")).blockers).toEqual([expect.stringContaining('"other"')]);
    expect(await s.status("a")).toBe("DRAINING");
    await s.leave("a", { queue: "other", ...empty });
    await drains(s);
  });

  test("a later backlog makes a drained version draining by the time the poll is answered", async () => {
    const s = await replaced();
    await s.pass(1000);
    await drains(s);
    expect(lanesIn(await s.poll("b", { backlogs: { a: 1 } }))).toMatchObject({ a: "DRAINING forward" });
    await s.poll("b", { backlogs: { a: 0 } });
    await drains(s);
  });

  test("one delayed job, reported by a poller that left, blocks a delete", async () => {
    const s = await replaced();
    await s.leave("a", { backlogs: { a: { delayed: 1 } } });
    await s.pass(2 * DAY);
    await abortAllDurableObjects();
    expect(await s.api("DELETE", `${V}/a`)).toMatchObject({
      status: 400,
      body: { code: 9, message: expect.stringContaining('backlog of 1 task on queue "q"') },
    });
    await s.ok("DELETE", `${V}/a?skipDrainage=true`);
    await s.poll("a");
    expect(await backlog(s)).toBe(0);
  });
});

test("at 1,000 versions the oldest drained one makes room, unless backlogs hold them all", async () => {
  const s = stage();
  const builds = Array.from({ length: 1003 }, (_, at) => `v${at}`);
  const summaries = async () => (await s.describe()).workerDeploymentInfo.versionSummaries;
  async function deploy(some) {
    for (const build of some) {
      await s.poll(build);
      await s.setCurrent(build);
    }
  }
  await deploy(builds.slice(0, 25));
  // The rest only fill the deployment. They skip the edge, where each first poll would list every lane so far.
  const address = { namespace: s.namespace, deploymentName: "d" };
  for (const buildId of builds.slice(25, 1000)) {
    const command = { type: "register", buildId, queue: { name: "q", type: "workflow" } };
    unwrap(await s.object().change(address, { command, author: serverAuthor("") }));
  }
  await s.pass(120_000);
  await drains(s, "v23");
  await deploy(builds.slice(1000));
  const kept = (await summaries()).map(({ deploymentVersion }) => deploymentVersion.buildId);
  expect(kept.toSorted()).toEqual(builds.slice(3).sort());
  const deletions = env.DB.prepare("SELECT note FROM changes WHERE namespace = ? AND kind = 'DELETE_VERSION'");
  expect((await deletions.bind(s.namespace).raw()).flat()).toEqual(Array(3).fill(expect.stringContaining("limit")));

  await s.poll("v1002", { backlogs: Object.fromEntries(kept.map((build) => [build, 1])) });
  const deploymentOptions = { deploymentName: "d", buildId: "one-more" };
  expect(await s.api("POST", "task-queues/q/poll", { deploymentOptions })).toMatchObject({
    status: 429,
    body: { code: 8, message: expect.stringContaining(`"${kept.at(-1)}": it has a backlog`) },
  });
  const statuses = (await summaries()).map(({ status }) => short(status));
  expect(statuses).toHaveLength(1000);
  expect(statuses).not.toContain("DRAINED");
});
