import { abortAllDurableObjects } from "cloudflare:test";
import fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { parseVersion } from "../../src/contract/spellings.ts";
import { bucketOf } from "../../src/core/routing/bucket.ts";
import { clock } from "./support/clock.ts";
import { objectCalls, passThrough } from "./support/intercept.ts";
import { stage } from "./support/stage.ts";

// Time stands still unless a test skips it, so a slow machine drains nothing by accident.
let now = Date.now();
Object.assign(clock, { now: () => now, advance: (ms) => (now += ms) });

afterEach(() => {
  objectCalls.around = passThrough;
});

const D = "worker-deployments/d";
const V = "worker-deployment-versions/d";
const [CURRENT, RAMP, MANAGER] = ["current-version", "ramping-version", "manager"].map((name) => `${D}/set-${name}`);
const STALE = btoa("stale");
const IDS = Array.from({ length: 200 }, (_, at) => `order-${at}`);

async function polled(...builds) {
  const s = stage();
  for (const build of builds) await s.poll(build);
  return s;
}

/** An answer as "200", or as "status/code REASON". */
async function verdict(s, method, path, body) {
  const answer = await s.api(method, path, body);
  return answer.status === 200 ? "200" : `${answer.status}/${answer.body.code} ${answer.body.reason}`;
}

const post = (s, path, body) => verdict(s, "POST", path, { identity: "ops", ...body });
const info = async (s) => (await s.describe()).workerDeploymentInfo;
const config = async (s) => (await info(s)).routingConfig;
const goesTo = async (s, queue) => (await s.route("x", queue)).deploymentVersion?.buildId ?? null;

describe("current and ramp", () => {
  test("a version passes through every status", async () => {
    const s = stage();
    const steps = [
      ["CREATED", () => s.ok("POST", V, { deploymentVersion: { buildId: "a" } })],
      ["INACTIVE", () => s.poll("a")],
      ["RAMPING", () => s.ramp("a", 0)],
      ["CURRENT", () => s.setCurrent("a")],
      ["DRAINING", () => s.setCurrent("")],
      ["DRAINED", () => s.pass(1000)],
      ["CURRENT", () => s.setCurrent("a")],
    ];
    await s.ok("POST", D);
    for (const [status, step] of steps) {
      await step();
      await vi.waitFor(async () => expect(await s.status("a")).toBe(status), 20_000);
    }
    expect((await s.version("a")).workerDeploymentVersionInfo).not.toHaveProperty("drainageInfo");
  });

  test("creating twice is a conflict unless the requestId is the same", async () => {
    const s = stage();
    const version = { deploymentVersion: { buildId: "a" } };
    expect(await post(s, V, version)).toBe("404/5 DEPLOYMENT_NOT_FOUND");
    for (const [path, body] of Object.entries({ [D]: {}, [V]: version })) {
      for (const _ of [1, 2]) expect(await post(s, path, { ...body, requestId: "r" })).toBe("200");
      expect(await post(s, path, body)).toBe("409/6 ALREADY_EXISTS");
    }
  });

  test("an unknown deployment or version is created only with allowNoPollers", async () => {
    const s = stage();
    expect(await post(s, CURRENT, { buildId: "a" })).toBe("404/5 DEPLOYMENT_NOT_FOUND");
    await s.setCurrent("a", { allowNoPollers: true });
    expect(await post(s, RAMP, { buildId: "b", percentage: 5 })).toBe("404/5 VERSION_NOT_FOUND");
    await s.ramp("b", 5, { allowNoPollers: true });
    expect((await info(s)).versionSummaries.map(({ version }) => version)).toEqual(["d.b", "d.a"]);
  });

  test("promoting the ramping build clears the ramp, and promoting another keeps it", async () => {
    const s = await polled("a", "b");
    await s.ramp("b", 25);
    await s.setCurrent("a");
    expect(await config(s)).toMatchObject({ rampingVersion: "d.b", rampingVersionPercentage: 25 });
    expect(await s.setCurrent("b")).toMatchObject({ previousVersion: "d.a" });
    expect(await config(s)).not.toHaveProperty("rampingVersion");
  });

  test("a ramp to the unversioned workers needs a versioned current build", async () => {
    const s = await polled("a");
    expect(await post(s, RAMP, { percentage: 5 })).toBe("400/9 RAMP_EQUALS_CURRENT");
    expect(await post(s, RAMP, { percentage: 0 })).toBe("200");
    await s.setCurrent("a");
    await s.ramp("__unversioned__", 100);
    expect(await s.route("x")).toMatchObject({ deploymentVersion: null, lane: "q", reason: "RAMPING" });
    await s.setCurrent(undefined);
    expect(Object.keys(await config(s))).not.toContain("rampingVersion");
    expect(await config(s)).not.toHaveProperty("currentDeploymentVersion");
  });

  test("the revision counts real changes, and a repeat depends on who wrote last", async () => {
    const s = await polled("a", "b");
    expect(await config(s)).not.toHaveProperty("revisionNumber");
    await s.setCurrent("a");
    await s.ramp("b", 10);
    await s.ramp("b", 33.3);
    const before = await s.describe();
    await s.ramp("b", Math.fround(33.3), { conflictToken: STALE });
    await s.setCurrent("a", { conflictToken: STALE });
    expect(await s.describe()).toEqual(before);
    const other = { buildId: "a", identity: "other" };
    expect(await post(s, CURRENT, { ...other, conflictToken: STALE })).toBe("400/9 STALE_CONFLICT_TOKEN");
    expect((await s.setCurrent("a", other)).conflictToken).not.toBe(before.conflictToken);
    expect(await info(s)).toMatchObject({ lastModifierIdentity: "other", routingConfig: { revisionNumber: "3" } });
  });

  test("polls, metadata, and creating or deleting a version leave the token alone", async () => {
    const s = await polled("a");
    const { conflictToken } = await s.setCurrent("a");
    await s.poll("b");
    await s.ok("POST", `${V}/a/update-metadata`, { upsertEntries: { k: 1 } });
    await s.ok("POST", V, { deploymentVersion: { buildId: "c" } });
    await s.ok("DELETE", `${V}/c?identity=janitor`);
    expect(await s.describe()).toMatchObject({
      conflictToken,
      workerDeploymentInfo: { lastModifierIdentity: "janitor" },
    });
    await s.ok("POST", MANAGER, { identity: "ops", self: true, conflictToken });
    expect(await post(s, CURRENT, { buildId: "b", conflictToken })).toBe("400/9 STALE_CONFLICT_TOKEN");
    expect(await post(s, CURRENT, { buildId: "b", conflictToken: "" })).toBe("200");
  });

  test("checks run in Temporal's order, and a refusal changes nothing", async () => {
    const s = await polled("a", "b");
    await s.poll("a", { queue: "extra" });
    await s.setCurrent("a");
    await s.ok("POST", MANAGER, { identity: "boss", self: true });
    const before = await s.describe();
    const request = { buildId: "a", percentage: 101, conflictToken: STALE };
    for (const [mend, expected] of [
      [{}, "400/3 INVALID_ARGUMENT"],
      [{ percentage: "NaN" }, "400/3 INVALID_ARGUMENT"],
      [{ percentage: 0 }, "400/9 STALE_CONFLICT_TOKEN"],
      [{ conflictToken: before.conflictToken }, "400/9 RAMP_EQUALS_CURRENT"],
      [{ buildId: "unknown" }, "404/5 VERSION_NOT_FOUND"],
      [{ allowNoPollers: true }, "400/9 MANAGED_BY_OTHER"],
      [{ buildId: "b", identity: "boss" }, "400/9 MISSING_TASK_QUEUES"],
    ]) {
      expect(await post(s, RAMP, Object.assign(request, mend))).toBe(expected);
    }
    expect(await s.describe()).toEqual(before);
  });

  test("a manager guards routing and deleting a version, and anyone may take or clear the role", async () => {
    const s = await polled("a");
    expect(await post(s, MANAGER, { identity: "", self: true })).toBe("400/3 INVALID_ARGUMENT");
    expect(await post(s, MANAGER, { self: true, managerIdentity: "x" })).toBe("400/3 INVALID_ARGUMENT");
    await s.ok("POST", MANAGER, { identity: "ops", managerIdentity: "boss" });
    expect(await post(s, CURRENT, { buildId: "a" })).toBe("400/9 MANAGED_BY_OTHER");
    expect(await verdict(s, "DELETE", `${V}/a?identity=ops`)).toBe("400/9 MANAGED_BY_OTHER");
    expect(await post(s, `${V}/a/update-metadata`, { removeEntries: ["k"] })).toBe("200");
    expect(await s.ok("POST", MANAGER, { identity: "anyone" })).toMatchObject({ previousManagerIdentity: "boss" });
    expect(await post(s, CURRENT, { buildId: "a" })).toBe("200");
  });

  test("requireLivePollers refuses a build whose pollers have gone", async () => {
    const s = await polled("a", "b");
    await s.leave("b");
    for (const path of [CURRENT, RAMP]) {
      expect(await post(s, path, { buildId: "b", requireLivePollers: true })).toBe("400/9 NO_POLLERS");
    }
    await s.setCurrent("a", { requireLivePollers: true });
    expect((await s.ramp("b", 10, { dryRun: true })).changes).toMatchObject([{ waived: ["allowNoPollers"] }]);
    expect(await s.ramp("b", 10)).toMatchObject({ revision: "2" });
  });

  test("a dry run answers as the write would, and changes nothing", async () => {
    const s = await polled("a", "b");
    await s.leave("b");
    const before = await s.describe();
    const shown = await s.setCurrent("a", { dryRun: true, requestId: "r" });
    expect(shown.changes).toMatchObject([{ kind: "SET_CURRENT", before: { current: null }, after: { current: "a" } }]);
    await s.ramp("new", 5, { dryRun: true, allowNoPollers: true });
    await s.ok("POST", `${MANAGER}?dryRun=true`, { identity: "boss", self: true });
    expect((await s.ok("DELETE", `${V}/b?dryRun=true`)).changes).toMatchObject([{ kind: "DELETE_VERSION" }]);
    expect(await verdict(s, "DELETE", `${V}/a?dryRun=true`)).toBe("400/9 HAS_POLLERS");
    expect(await s.describe()).toEqual(before);
    await s.setCurrent("a", { requestId: "r", conflictToken: shown.conflictToken });
    expect(await goesTo(s)).toBe("a");
  });
});

test("metadata is upserted, then removed, and a JSON payload comes back decoded", async () => {
  const s = await polled("a");
  const path = `${V}/a/update-metadata`;
  const payload = { metadata: { encoding: btoa("json/plain") }, data: btoa('{"n":1}') };
  await s.ok("POST", path, { upsertEntries: { kept: [1, null], old: "x" } });
  const { metadata } = await s.ok("POST", path, {
    upsertEntries: { payload, both: 1 },
    removeEntries: ["old", "both"],
  });
  expect(metadata).toEqual({ entries: { kept: [1, null], payload: { n: 1 } } });
  expect((await s.version("a")).workerDeploymentVersionInfo.metadata).toEqual(metadata);
  expect(await post(s, path, {})).toBe("400/3 INVALID_ARGUMENT");
  expect(await post(s, `${V}/b/update-metadata`, { removeEntries: ["k"] })).toBe("404/5 VERSION_NOT_FOUND");
});

describe("deleting", () => {
  test("skipDrainage waives drainage and nothing else", async () => {
    const s = await polled("a", "b", "c");
    await s.setCurrent("a");
    await s.setCurrent("b");
    await s.ramp("c", 0);
    const force = (build) => verdict(s, "DELETE", `${V}/${build}?skipDrainage=true`);
    for (const build of "bc") expect(await force(build)).toBe("400/9 VERSION_IN_USE");
    expect(await force("a")).toBe("400/9 HAS_POLLERS");
    await s.leave("a");
    expect(await verdict(s, "DELETE", `${V}/a`)).toBe("400/9 NOT_DRAINED");
    expect(await force("a")).toBe("200");
    expect(await verdict(s, "GET", `${V}/a`)).toBe("404/5 VERSION_NOT_FOUND");
  });

  test("a deployment goes once it has no versions, whoever manages it", async () => {
    const s = await polled("a");
    await s.leave("a");
    expect(await verdict(s, "DELETE", D)).toBe("400/9 HAS_VERSIONS");
    for (const build of ["a", "unknown"]) await s.ok("DELETE", `${V}/${build}`);
    await s.ok("POST", MANAGER, { identity: "boss", self: true });
    for (const _ of [1, 2]) await s.ok("DELETE", D);
    expect(await verdict(s, "DELETE", `${V}/a`)).toBe("404/5 DEPLOYMENT_NOT_FOUND");
    await s.poll("a");
    expect(await info(s)).not.toHaveProperty("managerIdentity");
  });

  test.each(["before", "after"])("a delete cut off %s its commit can be repeated twice", async (when) => {
    const s = await polled("a");
    await s.leave("a");
    async function interruptAndRepeat(path) {
      objectCalls.around = async (call, proceed) => {
        if (!call.writes) return proceed();
        if (when === "after") await proceed();
        throw new Error("Network connection lost");
      };
      expect(await verdict(s, "DELETE", path)).toBe("503/14 STORAGE_UNAVAILABLE");
      objectCalls.around = passThrough;
      await s.ok("DELETE", path);
      await abortAllDurableObjects();
      await s.ok("DELETE", path);
      expect((await s.api("GET", path)).status).toBe(404);
      return (await s.ok("GET", "worker-deployments")).workerDeployments;
    }
    const [listed] = await interruptAndRepeat(`${V}/a`);
    expect([listed.name, listed.latestVersionSummary]).toEqual(["d", undefined]);
    expect(await info(s)).not.toHaveProperty("versionSummaries");
    expect(await interruptAndRepeat(D)).toBeUndefined();
  });
});

describe("version strings", () => {
  test("each separator works, and the string wins over buildId", async () => {
    const s = await polled("other", "1.2", "x/y:z");
    for (const separator of ".:/") {
      for (const build of ["1.2", "x/y:z"]) {
        await s.setCurrent("other", { version: `d${separator}${build}` });
        expect((await config(s)).currentVersion).toBe(`d.${build}`);
      }
    }
    for (const version of ["d", "d.", ".b", "e.other", "dd.other", "d.__x"]) {
      expect(await post(s, CURRENT, { version }), version).toBe("400/3 INVALID_ARGUMENT");
    }
  });

  test("with no deployment addressed, a slash splits only where there is no dot or colon", () => {
    expect(parseVersion("team/d:1.2")).toEqual({ deploymentName: "team/d", buildId: "1.2" });
    expect(parseVersion("d/fix/1")).toEqual({ deploymentName: "d", buildId: "fix/1" });
    expect(parseVersion("__unversioned__")).toBeNull();
  });

  const textOf = (characters) => fc.string({ unit: fc.constantFrom(...characters), minLength: 1 });

  test("any version reads back as it was written", () => {
    const builds = textOf("ab1.:/ é😀").filter((build) => build !== "." && build !== "..");
    fc.assert(
      fc.property(textOf("ab/ é"), fc.constantFrom(...".:/"), builds, (deploymentName, separator, buildId) => {
        const text = deploymentName + separator + buildId;
        expect(parseVersion(text, deploymentName)).toEqual({ deploymentName, buildId });
        if (separator !== "/") expect(parseVersion(text)).toEqual({ deploymentName, buildId });
      }),
      { seed: 2, numRuns: 500 },
    );
  });
});

describe("routing", () => {
  test("each queue is routed by the versions that have it", async () => {
    const s = await polled("a", "b");
    await s.poll("a", { queue: "only-a" });
    await s.poll("b", { queue: "only-b" });
    await s.setCurrent("a");
    const all = () => Promise.all(["q", "only-a", "only-b", "nobody"].map((queue) => goesTo(s, queue)));
    await s.ramp("b", 0, { ignoreMissingTaskQueues: true });
    expect(await all()).toEqual(["a", "a", null, null]);
    await s.ramp("b", 100);
    expect(await all()).toEqual(["b", "a", "b", null]);
    await s.poll("b", { queue: "only-a" });
    expect(await all()).toEqual(["b", "b", "b", null]);
    const activity = await s.ok("GET", "task-queues/q/route?taskId=x&taskQueueType=activity");
    expect(activity).toMatchObject({ deploymentVersion: null, lane: "q" });
    expect((await s.ok("GET", "task-queues/nobody")).versioningInfo).toMatchObject({
      currentVersion: "__unversioned__",
      updateTime: expect.any(String),
    });
  });

  test("a shared queue follows the latest current version, and apart from that the latest ramp", async () => {
    const s = await polled("a", "b");
    const e = { deployment: "e" };
    await s.setCurrent("a");
    for (const build of "xy") await s.poll(build, e);
    expect(await goesTo(s)).toBe("a");
    await s.setCurrent("x", e);
    expect(await goesTo(s)).toBe("x");
    await s.setCurrent("b");
    expect(await goesTo(s)).toBe("b");
    await s.ramp("a", 100);
    await s.ramp("y", 100, e);
    expect((await s.ok("GET", "task-queues/q")).versioningInfo).toMatchObject({
      currentVersion: "d.b",
      rampingVersion: "e.y",
    });
  });

  test("a salt stays while its build does", async () => {
    const s = await polled("a", "b");
    async function expectSalt(salt) {
      const { targets, assignments } = await s.ok("POST", "task-queues/q/route-batch", { taskIds: IDS });
      const ramped = IDS.filter((_, at) => targets[assignments[at]].reason === "RAMPING");
      expect(ramped).toEqual(IDS.filter((id) => bucketOf(salt + id) <= 40));
      expect((await s.route("x")).bucket).toBe(bucketOf(`${salt}x`));
    }
    await s.ramp("a", 10, { salt: "pepper" });
    await s.ramp("a", 40);
    await expectSalt("pepper");
    expect(await s.ramp("a", 40, { salt: "mace" })).toMatchObject({ revision: "3" });
    await expectSalt("mace");
    await s.ramp("b", 40);
    await expectSalt("");
  });

  test("an id is hashed as UTF-8, exactly as it was sent", async () => {
    const s = stage();
    const path = "task-queues/q/route";
    for (const taskId of ["commande-é", "commande-e\u0301", "注文-7", "😀", " A+b%20 ", 42]) {
      const answers = [await s.ok("POST", path, { taskId }), await s.route(taskId)];
      for (const { bucket } of answers) expect(bucket).toBe(bucketOf(String(taskId)));
    }
    for (const taskId of ["", "\ud800", 1.5, 2 ** 53]) {
      expect(await verdict(s, "POST", path, { taskId })).toBe("400/3 INVALID_ARGUMENT");
      expect(await verdict(s, "POST", `${path}-batch`, { taskIds: ["x", taskId] })).toBe("400/3 INVALID_ARGUMENT");
    }
    for (const id of ["", "%ED%A0%80"]) expect(await verdict(s, "GET", `${path}?taskId=${id}`)).toMatch(/^400\/3/);
  });

  test("odd build ids come back as given, each with a lane of its own", async () => {
    const s = stage();
    const lanes = new Set();
    for (const buildId of ["Fix/AB-1", "fix-ab-1", "1.2.3+b7", `sha256:${"ab".repeat(32)}`, "50%2F"]) {
      const { lane } = await s.poll(buildId);
      await s.setCurrent(buildId);
      expect(await s.route("x")).toMatchObject({ lane, deploymentVersion: { buildId } });
      expect((await s.version(buildId)).lanes).toMatchObject([{ lane }]);
      lanes.add(lane);
    }
    expect(lanes.size).toBe(5);
  });
});

describe("the missing-queue guard", () => {
  const MISSING = "400/9 MISSING_TASK_QUEUES";
  const promote = (s) => post(s, CURRENT, { buildId: "b", dryRun: true });
  const report = (s, fields) => s.poll("a", { queue: "nightly", ...fields });
  const setIdle = (s, idleQueueSeconds) => s.ok("POST", "options", { options: { idleQueueSeconds } });

  async function lacking(fields) {
    const s = await polled("a", "b");
    await report(s, fields);
    await s.setCurrent("a");
    return s;
  }

  test("a queue is quiet only while a live poller reports that it is empty", async () => {
    const s = await lacking();
    expect((await s.api("POST", CURRENT, { buildId: "b" })).body.message).toContain('"nightly"');
    expect(await post(s, RAMP, { buildId: "b", percentage: 0 })).toBe(MISSING);
    await report(s, { backlogs: { a: 0 } });
    expect(await promote(s)).toBe("200");
    await s.pass(120_000);
    expect(await promote(s)).toBe(MISSING);
  });

  test("a queue of the same name and another type is another queue", async () => {
    const s = await lacking({ queue: "q", taskQueueType: "activity" });
    expect(await promote(s)).toBe(MISSING);
  });

  test("the flag, a change of percentage, and a change to or from unversioned all pass", async () => {
    const s = await lacking({ backlogs: { a: 3 } });
    expect(await post(s, RAMP, { buildId: "b", percentage: 5, ignoreMissingTaskQueues: true })).toBe("200");
    expect(await post(s, RAMP, { buildId: "b", percentage: 50 })).toBe("200");
    expect(await promote(s)).toBe(MISSING);
    expect(await post(s, RAMP, { percentage: 5 })).toBe("200");
    expect(await post(s, CURRENT, {})).toBe("200");
    expect(await promote(s)).toBe("200");
  });

  test("a queue that another deployment took over passes, but its polling is not enough", async () => {
    const s = await lacking({ backlogs: { a: 3 } });
    await s.poll("x", { deployment: "e", queue: "nightly" });
    expect(await promote(s)).toBe(MISSING);
    await s.setCurrent("x", { deployment: "e" });
    expect(await promote(s)).toBe("200");
  });

  test.each([
    ["a backlog", { backlogs: { a: 1 } }, {}],
    ["a new outcome", { outcomes: { succeeded: 1 } }, { outcomes: { succeeded: 1 } }],
  ])("%s counts for idleQueueSeconds, as set when the change is asked for", async (_, busy, repeated) => {
    const s = await lacking(busy);
    await s.pass(60_000);
    await report(s, { backlogs: { a: 0 }, ...repeated });
    await abortAllDurableObjects();
    expect(await promote(s)).toBe(MISSING);
    for (const [seconds, expected] of [
      [61, MISSING],
      [59, "200"],
      [null, MISSING],
    ]) {
      await setIdle(s, seconds);
      expect(await promote(s)).toBe(expected);
    }
  });

  test("one poller's old backlog does not hide another's newer outcome", async () => {
    const s = await lacking({ backlogs: { a: 1 } });
    await setIdle(s, 30);
    await s.pass(60_000);
    await report(s, { identity: "second", outcomes: { succeeded: 1 } });
    await report(s, { backlogs: { a: 0 } });
    expect(await promote(s)).toBe(MISSING);
  });

  test("a steady backlog counts from its last report, also once its poller is forgotten", async () => {
    const day = 86_400_000;
    const s = await lacking({ backlogs: { a: 1 } });
    await s.ok("POST", "options", { options: { pollerTtlSeconds: 10 * 86_400 } });
    await s.pass(8 * day);
    await report(s, { backlogs: { a: 1 } });
    await s.ok("POST", "options", { unset: ["pollerTtlSeconds"] });
    await s.pass(2 * day);
    await abortAllDurableObjects();
    await report(s, { identity: "second", backlogs: { a: 0 } });
    expect(await promote(s)).toBe(MISSING);
  });
});

test("options inherit through three levels; null switches off and unset inherits again", async () => {
  const s = await polled("a");
  const paths = ["options", `${D}/options`, `${V}/a/options`];
  const set = (level, body) => s.ok("POST", paths[level], body);
  const ttls = () =>
    Promise.all(
      paths.map(async (path) => {
        const { value, from } = (await s.ok("GET", path)).options.pollerTtlSeconds;
        return `${value} ${from}`;
      }),
    );
  expect(await ttls()).toEqual(["120 default", "120 default", "120 default"]);
  await set(0, { options: { pollerTtlSeconds: 10 } });
  await set(1, { options: { pollerTtlSeconds: null } });
  expect(await ttls()).toEqual(["10 namespace", "null deployment", "null deployment"]);
  await set(2, { options: { poller_ttl_seconds: 30 } });
  await set(1, { unset: ["pollerTtlSeconds"] });
  expect(await ttls()).toEqual(["10 namespace", "10 namespace", "30 version"]);
  expect((await set(2, { options: { idleQueueSeconds: 0 } })).options).toMatchObject({
    pollerTtlSeconds: { value: 30, from: "version" },
    idleQueueSeconds: { value: 0, from: "version" },
  });
  expect(await post(s, "options", { options: { colour: 1 } })).toBe("400/3 UNKNOWN_FIELD");
  expect(await verdict(s, "GET", `${V}/b/options`)).toBe("404/5 VERSION_NOT_FOUND");
});

test("the list is ordered by name, and a full page always has a token", async () => {
  const s = stage();
  for (const name of ["é", "b", "c/1", "a"]) await s.ok("POST", `worker-deployments/${encodeURIComponent(name)}`);
  const pages = [];
  for (let token = ""; token !== undefined; ) {
    const page = await s.ok("GET", `worker-deployments?pageSize=2&nextPageToken=${token}`);
    pages.push(page.workerDeployments?.map(({ name }) => name));
    token = page.nextPageToken;
  }
  expect(pages).toEqual([["a", "b"], ["c/1", "é"], undefined]);
  expect((await s.ok("GET", "worker-deployments?pageSize=-1")).workerDeployments).toHaveLength(4);
  expect(await verdict(s, "GET", "worker-deployments?nextPageToken=bad")).toBe("400/3 INVALID_ARGUMENT");
});
