import { abortAllDurableObjects } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { afterEach, describe, expect, test } from "vitest";
import { LIMITS } from "../../src/core/limits.ts";
import { bucketOf } from "../../src/core/routing/bucket.ts";
import { clock } from "./support/clock.ts";
import { objectCalls, passThrough } from "./support/intercept.ts";
import { expectLogged } from "./support/logged.ts";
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
  test("a create can be repeated with its requestId, and is otherwise a conflict", async () => {
    const s = stage();
    const version = { deploymentVersion: { buildId: "a" } };
    expect(await post(s, V, version)).toBe("404/5 DEPLOYMENT_NOT_FOUND");
    for (const [path, body] of Object.entries({ [D]: {}, [V]: version })) {
      for (const _ of [1, 2]) expect(await post(s, path, { ...body, requestId: "r" })).toBe("200");
      expect(await post(s, path, body)).toBe("409/6 ALREADY_EXISTS");
    }
    expect(await s.status("a")).toBe("CREATED");
  });

  test("routing is spelt as Temporal spells it, and what is unset is absent", async () => {
    const s = await polled("a");
    expect(await config(s)).not.toHaveProperty("revisionNumber");
    await s.setCurrent("a");
    await s.ramp("b", 25, { allowNoPollers: true, ignoreMissingTaskQueues: true });
    expect(await info(s)).toMatchObject({
      lastModifierIdentity: "ops",
      routingConfig: { rampingVersion: "d.b", rampingVersionPercentage: 25, revisionNumber: "2" },
      versionSummaries: [{ version: "d.b" }, { version: "d.a" }],
    });
    expect(await s.setCurrent("b", { ignoreMissingTaskQueues: true })).toMatchObject({ previousVersion: "d.a" });
    expect(await config(s)).not.toHaveProperty("rampingVersion");
    await s.setCurrent("a");
    expect((await s.version("a")).workerDeploymentVersionInfo).not.toHaveProperty("drainageInfo");
  });

  test("no build, or __unversioned__, names the unversioned workers", async () => {
    const s = await polled("a");
    expect(await post(s, RAMP, { percentage: 5 })).toBe("400/9 RAMP_EQUALS_CURRENT");
    await s.setCurrent("a");
    await s.ramp("__unversioned__", 100);
    expect(await s.route("x")).toMatchObject({ deploymentVersion: null, lane: "q", reason: "RAMPING" });
    await s.setCurrent(undefined);
    const fields = Object.keys(await config(s));
    for (const field of ["rampingVersion", "currentDeploymentVersion"]) expect(fields).not.toContain(field);
  });

  test("a percentage is checked before the token, and compared as a float32", async () => {
    const s = await polled("a");
    const stale = { buildId: "a", conflictToken: STALE };
    for (const percentage of [101, "NaN"]) {
      expect(await post(s, RAMP, { ...stale, percentage })).toBe("400/3 INVALID_ARGUMENT");
    }
    const { conflictToken } = await s.ramp("a", 33.3);
    expect(await s.ramp("a", Math.fround(33.3), stale)).toMatchObject({ changed: false, conflictToken });
    expect(await post(s, RAMP, { ...stale, percentage: 0 })).toBe("400/9 STALE_CONFLICT_TOKEN");
    await s.ramp("a", 0, { conflictToken });
    expect(await post(s, CURRENT, { buildId: "a", conflictToken })).toBe("400/9 STALE_CONFLICT_TOKEN");
    expect(await post(s, CURRENT, { buildId: "a", conflictToken: "" })).toBe("200");
  });

  test("a manager is named or is the caller, and is heeded in a body and in a query", async () => {
    const s = await polled("a");
    expect(await post(s, MANAGER, { identity: "", self: true })).toBe("400/3 INVALID_ARGUMENT");
    expect(await post(s, MANAGER, { self: true, managerIdentity: "x" })).toBe("400/3 INVALID_ARGUMENT");
    const { conflictToken } = await s.ok("POST", MANAGER, { identity: "ops", managerIdentity: "boss" });
    expect(await post(s, CURRENT, { buildId: "a" })).toBe("400/9 MANAGED_BY_OTHER");
    expect(await verdict(s, "DELETE", `${V}/a?identity=ops`)).toBe("400/9 MANAGED_BY_OTHER");
    const taken = await s.ok("POST", MANAGER, { identity: "ana", self: true, conflictToken });
    expect(taken).toMatchObject({ previousManagerIdentity: "boss" });
    expect(await s.ok("POST", MANAGER, { identity: "anyone" })).toMatchObject({ previousManagerIdentity: "ana" });
    expect(await info(s)).not.toHaveProperty("managerIdentity");
  });

  test("a refusal gives its problem and its remedy apart, and changes nothing", async () => {
    const s = await polled("a");
    const before = await s.describe();
    for (const path of [CURRENT, RAMP]) {
      const { status, body } = await s.api("POST", path, {
        buildId: "b",
        allowNoPollers: true,
        requireLivePollers: true,
      });
      expect([status, body]).toEqual([
        400,
        {
          code: 9,
          reason: "NO_POLLERS",
          problem: 'Build "b" has no live poller, so its tasks would wait.',
          message: `${body.problem} Start one of its workers, or leave out requireLivePollers (--allow-no-pollers).`,
          remedy: [
            { action: "START_WORKERS", advice: "Start one of its workers", waiver: "requireLivePollers", buildId: "b" },
          ],
        },
      ]);
    }
    expect(await s.describe()).toEqual(before);
  });

  test("a dry run answers as the write would, and changes nothing", async () => {
    const s = await polled("a", "b");
    await s.leave("b");
    const before = await s.describe();
    const shown = await s.setCurrent("a", { dryRun: true, requestId: "r" });
    expect(shown.changes).toMatchObject([{ kind: "SET_CURRENT", before: { current: null }, after: { current: "a" } }]);
    const { changes } = await s.ramp("new", 5, { dryRun: true, allowNoPollers: true });
    expect(changes.at(-1)).toMatchObject({ waived: ["allowNoPollers"] });
    await s.ok("POST", `${MANAGER}?dryRun=true`, { identity: "boss", self: true });
    expect((await s.ok("DELETE", `${V}/b?dryRun=true`)).changes).toMatchObject([{ kind: "DELETE_VERSION" }]);
    expect(await verdict(s, "DELETE", `${V}/a?dryRun=true`)).toBe("400/9 HAS_POLLERS");
    expect(await s.describe()).toEqual(before);
    await s.setCurrent("a", { requestId: "r", conflictToken: shown.conflictToken });
    expect(await goesTo(s)).toBe("a");
  });
});

test("metadata is stored, and a JSON payload comes back decoded", async () => {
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

test("each build has metadata of its own", async () => {
  const s = await polled("a", "b");
  for (const build of "ab") {
    const { metadata } = await s.ok("POST", `${V}/${build}/update-metadata`, { upsertEntries: { [build]: 1 } });
    expect(metadata).toEqual({ entries: { [build]: 1 } });
  }
});

describe("deleting", () => {
  test("skipDrainage and allVersions are read from the query, and a deleted build's reports go with it", async () => {
    const s = await polled("a", "b");
    await s.leave("a", { backlogs: { a: { delayed: 1 } } });
    await abortAllDurableObjects();
    expect(await verdict(s, "DELETE", `${V}/a`)).toBe("400/9 NOT_DRAINED");
    await s.ok("DELETE", `${V}/a?skipDrainage=true&identity=janitor`);
    expect(await verdict(s, "GET", `${V}/a`)).toBe("404/5 VERSION_NOT_FOUND");
    expect(await info(s)).toMatchObject({ lastModifierIdentity: "janitor" });
    await s.poll("a");
    expect((await s.version("a")).backlog).toBe(0);

    for (const build of "ab") await s.leave(build);
    expect(await verdict(s, "DELETE", D)).toBe("400/9 HAS_VERSIONS");
    await s.ok("DELETE", `${D}?allVersions=true`);
    expect(await verdict(s, "GET", D)).toBe("404/5 DEPLOYMENT_NOT_FOUND");
  });

  test.each(["before", "after"])("a delete cut off %s its commit can be repeated twice", async (when) => {
    const s = await polled("a");
    await s.leave("a");
    expectLogged("Network connection lost");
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

test("each separator of a version string works, and the string wins over buildId", async () => {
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

describe("routing", () => {
  test("a queue is told apart by its name and its type, and one that nobody polls is unversioned", async () => {
    const s = await polled("a");
    await s.setCurrent("a");
    await s.poll("a", { queue: "later" });
    expect(await Promise.all(["q", "later", "nobody"].map((queue) => goesTo(s, queue)))).toEqual(["a", "a", null]);
    const activity = await s.ok("GET", "task-queues/q/route?taskId=x&taskQueueType=activity");
    expect(activity).toMatchObject({ deploymentVersion: null, lane: "q" });
    expect((await s.ok("GET", "task-queues/nobody")).versioningInfo).toMatchObject({
      currentVersion: "__unversioned__",
      updateTime: expect.any(String),
    });
  });

  test("the journal orders two deployments' changes to a shared queue", async () => {
    const s = await polled("a", "b");
    const e = { deployment: "e" };
    await s.setCurrent("a");
    for (const build of "xy") await s.poll(build, e);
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

  test("a salt reaches one route and a batch, and stays when it is left out", async () => {
    const s = await polled("a");
    await s.ramp("a", 10, { salt: "pepper" });
    await s.ramp("a", 40);
    const { targets, assignments } = await s.ok("POST", "task-queues/q/route-batch", { taskIds: IDS });
    const ramped = IDS.filter((_, at) => targets[assignments[at]].reason === "RAMPING");
    expect(ramped).toEqual(IDS.filter((id) => bucketOf(`pepper${id}`) <= 40));
    expect((await s.route("x")).bucket).toBe(bucketOf("pepperx"));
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

describe("what is stored for the missing-queue guard", () => {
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

  test("when a queue last had work survives a restart, and is judged by the namespace's option", async () => {
    const s = await lacking({ backlogs: { a: 1 } });
    await s.pass(60_000);
    await report(s, { backlogs: { a: 0 } });
    await abortAllDurableObjects();
    expect(await promote(s)).toBe(MISSING);
    await setIdle(s, 59);
    expect(await promote(s)).toBe("200");
  });

  test("a queue that another deployment took over passes, but its polling is not enough", async () => {
    const s = await lacking({ backlogs: { a: 3 } });
    await s.poll("x", { deployment: "e", queue: "nightly" });
    expect(await promote(s)).toBe(MISSING);
    await s.setCurrent("x", { deployment: "e" });
    expect(await promote(s)).toBe("200");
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

test("a full namespace refuses another deployment, and counts neither a deleted one nor a neighbour's", async () => {
  const [s, neighbour] = [stage(), stage()];
  for (const one of [s, neighbour]) await one.ok("POST", D);
  const { results } = await env.DB.prepare("SELECT * FROM deployments WHERE namespace = ?").bind(s.namespace).all();
  const copied = Object.keys(results[0])
    .filter((column) => column !== "name")
    .map((column) => `"${column}"`);
  await env.DB.prepare(
    `WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n < ?)
     INSERT INTO deployments (name, ${copied}) SELECT 'copy-' || n, ${copied} FROM copies, deployments WHERE namespace = ?`,
  )
    .bind(LIMITS.deploymentsPerNamespace - 1, s.namespace)
    .run();
  expect(await post(s, "worker-deployments/e")).toMatch(/ LIMIT_REACHED$/);
  await s.ok("DELETE", D);
  expect(await post(s, "worker-deployments/e")).toBe("200");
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
