import { afterEach, beforeEach, describe, expect, test, vi } from "vitest";
import { clock } from "./support/clock.ts";
import { refusal, stopTime, twoBuilds } from "./support/orders.ts";
import { seeded } from "./support/scheduler.ts";
import { stage } from "./support/stage.ts";

const D = "worker-deployments/d";
const history = async (s, query = "") => (await s.ok("GET", `${D}/history${query}`)).changes;
const rollback = (s, fields) => s.ok("POST", `${D}/rollback`, { identity: "ops", ...fields });
const explain = (s, taskId, at) => s.ok("GET", `task-queues/q/explain?taskId=${taskId}${at ? `&at=${at}` : ""}`);

beforeEach(stopTime);
afterEach(() => vi.restoreAllMocks());

describe("history", () => {
  test("it says who, when and why, and pages newest first while changes arrive", async () => {
    const s = await twoBuilds();
    clock.advance(5000);
    await s.ramp("b", 10, { identity: "ana", note: "first tenth" });
    const all = await history(s);
    expect(all[0]).toMatchObject({
      kind: "SET_RAMP",
      identity: "ana",
      note: "first tenth",
      before: { current: "a", ramp: null, revisionNumber: "1" },
      after: { current: "a", ramp: { buildId: "b", percentage: 10 }, revisionNumber: "2" },
    });
    expect(Date.parse(all[0].time)).toBe(clock.now());
    expect(all.map(({ number }) => number)).toEqual(all.map((_, n) => all.length - n));

    const pages = [];
    for (let token = ""; token !== undefined; ) {
      const page = await s.ok("GET", `${D}/history?pageSize=2&nextPageToken=${encodeURIComponent(token)}`);
      pages.push(page.changes);
      token = page.nextPageToken;
      await s.ramp("b", 10 + pages.length);
    }
    expect(pages.flat()).toEqual(all);
    expect(pages).toHaveLength(Math.ceil(all.length / 2));
    expect((await s.api("GET", `${D}/history?nextPageToken=junk`)).status).toBe(400);
    expect((await s.api("GET", "worker-deployments/nobody/history")).status).toBe(404);
  });
});

describe("rollback", () => {
  test("it reads its fields, and finds in history what to go back to", async () => {
    const s = await twoBuilds();
    const refused = async (fields) => refusal(await s.api("POST", `${D}/rollback`, fields));
    await s.ramp("b", 20, { salt: "s" });
    await s.setCurrent("b");
    await s.leave("a");
    expect(await rollback(s, { dryRun: true })).toMatchObject({ after: { current: "a", ramp: null } });
    expect(await refused({ requireLivePollers: true })).toBe("400 NO_POLLERS");
    expect(await refused({ toRevision: 9 })).toBe("404 REVISION_NOT_FOUND");
    const before = { current: "b", revisionNumber: "3" };
    const after = { current: "a", ramp: { buildId: "b", percentage: 20, salt: "s" }, revisionNumber: "4" };
    expect(await rollback(s, { toRevision: 2, note: "errors" })).toMatchObject({ changed: true, before, after });
    expect(await rollback(s, { toRevision: "2" })).toMatchObject({ changed: false, after });
    expect((await history(s)).filter(({ kind }) => kind === "ROLLBACK")).toMatchObject([{ note: "errors" }]);
  });

  test("it goes back to the build that was current just before, not to an earlier one", async () => {
    const s = await twoBuilds();
    await s.poll("c");
    for (const build of "bc") await s.setCurrent(build);
    expect(await rollback(s)).toMatchObject({ before: { current: "c" }, after: { current: "b" } });
  });

  test("a deployment made anew keeps its history, but cannot go back into it", async () => {
    const s = await twoBuilds();
    await s.ok("POST", `${D}/options`, { options: { deletedWith: "boss" } });
    await s.ok("POST", "worker-deployments/boss", {});
    await s.ok("DELETE", "worker-deployments/boss");
    expect((await history(s))[0].kind).toBe("DELETE_DEPLOYMENT");
    await s.poll("a");
    expect((await s.api("POST", `${D}/rollback`, { toRevision: 1 })).body.reason).toBe("REVISION_NOT_FOUND");
  });
});

describe("explain", () => {
  test("it names the change, and refuses a time that could mean two things", async () => {
    const s = await twoBuilds();
    const before = new Date(clock.now()).toISOString();
    clock.advance(10);
    await s.ramp("b", 100, { identity: "ana" });
    const change = { kind: "SET_RAMP", identity: "ana" };
    expect(await explain(s, "x")).toMatchObject({ reason: "RAMPING", deploymentName: "d", change });
    expect(await explain(s, "x", before)).toMatchObject({ reason: "CURRENT", change: { kind: "SET_CURRENT" } });
    for (const at of ["2026-01-31T03:00:00", "1769828400", "yesterday"]) {
      expect(refusal(await s.api("GET", `task-queues/q/explain?taskId=x&at=${at}`))).toBe("400 INVALID_ARGUMENT");
    }
  });

  test.each([1, 12])("at any past time it agrees with the routes given then: seed %i", async (seed) => {
    const s = stage();
    const { pick, below } = seeded(seed);
    const forced = { allowNoPollers: true, ignoreMissingTaskQueues: true };
    const post = (name, action, body) => s.api("POST", `worker-deployments/${name}/${action}`, body);
    const register = async (deployment, buildId) => {
      await s.poll(buildId, { deployment });
      await s.leave(buildId, { deployment });
    };
    const ramp = (name, buildId) =>
      post(name, "set-ramping-version", {
        buildId,
        percentage: below(101),
        salt: pick([undefined, "s", "t"]),
        ...forced,
      });
    const actions = [
      register,
      register,
      ramp,
      (name, buildId) => ramp(name, pick([buildId, ""])),
      (name, buildId) => post(name, "set-current-version", { buildId: pick([buildId, buildId, ""]), ...forced }),
      (name, buildId) => post(name, "set-current-version", { buildId, ...forced }),
      (name) => post(name, "rollback", { toRevision: pick([undefined, below(4)]) }),
      (name, buildId) => s.api("DELETE", `worker-deployment-versions/${name}/${buildId}?skipDrainage=true`),
    ];
    const deleteWhole = async (name) => {
      await s.ok("POST", "worker-deployments/boss", {});
      await post(name, "options", { options: { deletedWith: "boss" } });
      await s.ok("DELETE", "worker-deployments/boss");
    };

    const recorded = [];
    for (let step = 1; step <= 45; step++) {
      await (step % 18 === 0 ? deleteWhole : pick(actions))(pick(["d", "e"]), pick(["a", "b"]));
      const id = `t-${step}`;
      recorded.push({ id, at: clock.now(), route: await s.ok("GET", `task-queues/q/route?taskId=${id}&fresh=true`) });
      clock.advance(1);
    }
    for (const { id, at, route } of recorded) expect(await explain(s, id, at), id).toMatchObject(route);
    const kinds = recorded.map(({ route }) => `${route.deploymentVersion?.deploymentName} ${route.reason}`);
    expect(new Set(kinds).size).toBeGreaterThanOrEqual(3);
  });
});
