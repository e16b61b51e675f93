import { runInDurableObject } from "cloudflare:test";
import fc from "fast-check";
import { expect, test } from "vitest";
import { SERIES, thin } from "../../src/core/fleet/series.ts";
import { FleetStore } from "../../src/objects/deployment/fleet-store.ts";
import { clock } from "./support/clock.ts";
import { stage } from "./support/stage.ts";

const PATH = "worker-deployments/d";
const outcomes = (succeeded, failed = 0) => ({ outcomes: { succeeded, failed } });
const query = (s, sql) => runInDurableObject(s.object(), (_, { storage }) => storage.sql.exec(sql).toArray());
const rows = async (s) => (await query(s, "select count(*) as n from samples"))[0].n;
const points = async (s, seconds = 3600) => (await s.ok("GET", `${PATH}/series?seconds=${seconds}`)).points;
const linesOf = (all, id) => all.flatMap(({ builds }) => builds.filter(({ buildId }) => buildId === id));
const total = (all, id, field) => linesOf(all, id).reduce((sum, build) => sum + build[field], 0);

async function shop() {
  const s = stage();
  await s.poll("v1");
  await s.poll("v2");
  await s.setCurrent("v1");
  return s;
}

test("each change of routing is a point, and the points add up to what was reported", async () => {
  const s = await shop();
  await s.poll("v1", outcomes(7, 1));
  await s.ramp("v2", 10);
  await s.ramp("v2", 50, { dryRun: true });
  await s.poll("v2", outcomes(2, 3));
  await s.setCurrent("v2");
  await s.poll("v1", outcomes(9, 1));
  const all = await points(s);
  expect([...new Set(linesOf(all, "v1").map(({ share }) => share))]).toEqual([100, 90, 0]);
  expect([...new Set(linesOf(all, "v2").map(({ share }) => share))]).toEqual([10, 100]);
  expect(["v1", "v2"].map((id) => [total(all, id, "succeeded"), total(all, id, "failed")])).toEqual([
    [9, 1],
    [2, 3],
  ]);
});

test("new outcomes earn a row each minute, or each 2 s in a rollout, and an unchanged heartbeat never does", async () => {
  const s = await shop();
  async function added(ms, succeeded) {
    const before = await rows(s);
    clock.advance(ms);
    await s.poll("v1", outcomes(succeeded));
    return (await rows(s)) - before;
  }
  expect([await added(30_000, 1), await added(30_000, 2), await added(120_000, 2)]).toEqual([0, 1, 0]);
  await s.poll("v2");
  await s.ok("POST", `${PATH}/rollout`, { buildId: "v2", steps: [{ percentage: 5, holdSeconds: 600 }] });
  expect([await added(2000, 3), await added(2000, 4), await added(2000, 4)]).toEqual([1, 1, 0]);
});

test("a window starts with the shares that stood, and leaves older outcomes out", async () => {
  const s = await shop();
  clock.advance(1000);
  await s.poll("v1", outcomes(5, 5));
  clock.advance(600_000);
  const [first, last, ...more] = await points(s, 60);
  expect([Date.parse(last.time) - Date.parse(first.time), more]).toEqual([60_000, []]);
  for (const { builds } of [first, last])
    expect(builds).toEqual([{ buildId: "v1", share: 100, succeeded: 0, failed: 0 }]);
});

test("the ring is bounded, an answer is thinned, and both go with the deployment", async () => {
  const s = await shop();
  await s.leave("v1");
  await s.leave("v2");
  const now = clock.now();
  await query(s, "delete from samples");
  await runInDurableObject(s.object(), async (_, { storage }) => {
    const fleet = await FleetStore.open(storage, now);
    const state = { routing: { current: "v1", ramp: null }, rollout: null };
    for (let minutes = SERIES.keptSamples + 5; minutes > 0; minutes--)
      fleet.series.noteOutcomes(state, now - minutes * 60_000);
  });
  expect(await rows(s)).toBe(SERIES.keptSamples);
  const { length } = await points(s, 30 * 86_400);
  expect(length).toBeGreaterThan(250);
  expect(length).toBeLessThanOrEqual(SERIES.mostPoints);

  await s.setCurrent("", { allowNoPollers: true, ignoreMissingTaskQueues: true });
  for (const build of ["v1", "v2"]) await s.ok("DELETE", `worker-deployment-versions/d/${build}?skipDrainage=true`);
  await s.ok("DELETE", PATH);
  expect(await rows(s)).toBe(0);
  expect((await s.api("GET", `${PATH}/series`)).body.reason).toBe("DEPLOYMENT_NOT_FOUND");
});

test("thinning keeps order, the bound, and each of a few changes of routing", () => {
  const shape = fc.record({ count: fc.nat(2000), every: fc.integer({ min: 1, max: 99 }), gap: fc.nat(5000) });
  const holds = fc.property(shape, ({ count, every, gap }) => {
    const heads = Array.from({ length: count }, (_, id) => ({ id, time: id * gap, rerouted: id % every === 0 }));
    const ids = thin(heads).map(({ id }) => id);
    expect(ids.length).toBeLessThanOrEqual(SERIES.mostPoints - 3);
    expect(ids).toEqual(ids.toSorted((a, b) => a - b));
    const reroutes = heads.filter(({ rerouted }) => rerouted);
    if (reroutes.length < 150) expect(reroutes.filter(({ id }) => !ids.includes(id))).toEqual([]);
  });
  fc.assert(holds, { seed: 1, numRuns: 50 });
});

test.each(["0", "-5", "soon", "1.5"])("seconds=%s is refused by name", async (seconds) => {
  const { status, body } = await stage().api("GET", `${PATH}/series?seconds=${seconds}`);
  expect([status, body.message]).toEqual([400, expect.stringContaining("seconds")]);
});
