import { expect, test } from "vitest";
import { SCRAPE_CALLS, withinScrape } from "../../src/services/metrics/budget.ts";
import { stage } from "./support/stage.ts";

const VALUE = String.raw`"((?:[^"\\\n]|\\["\\n])*)"`;
const LINE = new RegExp(
  String.raw`^rampline_(?<name>\w+)(?:\{(?<pairs>(?:\w+=${VALUE},?)+)\})? (?<value>[\d.e+-]+|\+Inf)$`,
);

/** Reads a scrape by the format's grammar. Returns a way to list the values whose labels match. */
async function scraped(s, query = `?namespace=${s.namespace}`, token = undefined) {
  const { status, headers, body } = await s.api("GET", `/metrics${query}`, undefined, token);
  expect([status, headers.get("content-type")]).toEqual([200, "text/plain; version=0.0.4; charset=utf-8"]);
  const lines = body
    .split("\n")
    .slice(0, -1)
    .filter((line) => !/^# (HELP|TYPE) rampline_/.test(line));
  const samples = lines.map((line) => {
    expect(line).toMatch(LINE);
    const { name, pairs = "", value } = LINE.exec(line).groups;
    const labels = [...pairs.matchAll(new RegExp(`(\\w+)=${VALUE}`, "g"))].map(([, key, text]) => [
      key,
      JSON.parse(`"${text}"`),
    ]);
    return { name, value: Number(value), ...Object.fromEntries(labels) };
  });
  return (name, labels = {}) =>
    samples
      .filter((one) => Object.entries({ name, ...labels }).every(([key, text]) => one[key] === text))
      .map(({ value }) => value);
}

async function pinned(s, deployment) {
  await s.poll("v1", { deployment, queue: deployment });
  await s.setCurrent("v1", { deployment });
  await s.ok("POST", "executions/start", { executionId: deployment, taskQueue: deployment, behavior: "pinned" });
}

test("a scrape tells of each build and of the rollout", async () => {
  const s = stage();
  await pinned(s, "d");
  await s.poll("v2", { queue: "d" });
  await s.ok("POST", "worker-deployments/d/rollout", { buildId: "v2", steps: [{ percentage: 25, holdSeconds: 600 }] });
  await s.poll("v1", { queue: "d", outcomes: { succeeded: 30, failed: 0 } });
  await s.poll("v2", { queue: "d", outcomes: { succeeded: 5, failed: 1 }, backlogs: { v2: 4 } });
  await s.poll("v3", { queue: "d", backlogs: { v3: 0 } });
  await s.leave("v1", { queue: "d" });
  const values = await scraped(s);
  const gauges = [
    "share_percent",
    "pollers",
    "backlog_tasks",
    "open_executions",
    "stranded_executions",
    "safe_to_stop",
  ];
  const of = (build) => gauges.flatMap((name) => values(`build_${name}`, { deployment: "d", build }));
  expect(["v1", "v2", "v3"].map(of)).toEqual([
    [75, 0, 0, 1, 1, 0],
    [25, 1, 4, 0, 0, 0],
    [0, 1, 0, 0, 0, 1],
  ]);
  expect(["succeeded", "failed"].flatMap((outcome) => values("build_tasks_total", { build: "v2", outcome }))).toEqual([
    5, 1,
  ]);
  expect(["RUNNING", "PAUSED"].flatMap((state) => values("rollout_state", { build: "v2", state }))).toEqual([1, 0]);
  const { rollout } = await s.ok("GET", "worker-deployments/d/rollout");
  expect([values("rollout_step"), values("rollout_likelihood_ratio")]).toEqual([
    [1],
    [rollout.evidence.likelihoodRatio],
  ]);
});

test.each(['a"} 1', "back\\n\\", "two\nlines 9"])("the build %j stays text", async (build) => {
  const s = stage();
  await s.poll(build);
  expect((await scraped(s))("build_pollers", { build })).toEqual([1]);
});

test("a key sees the namespaces that it may read", async () => {
  const [own, other] = [stage(), stage()];
  for (const s of [own, other]) await s.poll("v1");
  const { token } = await own.ok("POST", "/api/v1/keys", { name: "scraper", role: "reader", namespace: own.namespace });
  const seen = (values) => [own, other].map(({ namespace }) => values("deployment_up", { namespace }));
  expect(seen(await scraped(own, "", token))).toEqual([[1], []]);
  expect(seen(await scraped(other))).toEqual([[], [1]]);
  expect(seen(await scraped(own, ""))).toEqual([[1], [1]]);
  expect((await own.api("GET", `/metrics?namespace=${other.namespace}`, undefined, token)).status).toBe(403);
});

test("pins are counted once, and what cannot be read is a gauge", async () => {
  const s = stage();
  for (const name of ["a", "b"]) await pinned(s, name);
  const calls = [];
  const failing = (fails) =>
    stage({
      namespace: s.namespace,
      around: (call, proceed) => (calls.push(call) && fails(call) ? Promise.reject(new Error("down")) : proceed()),
    });
  const values = await scraped(failing(({ args }) => args?.[0].deploymentName === "a"));
  expect([values("deployment_up"), values("build_open_executions")]).toEqual([[0, 1], [1]]);
  expect(calls.filter(({ to }) => to === "SHARDS")).toHaveLength(16);
  const blind = await scraped(failing(({ to }) => to === "SHARDS"));
  expect([blind("deployment_up"), blind("build_safe_to_stop")]).toEqual([[0, 0], []]);
});

test("a scrape stays within its calls", () => {
  const taken = (namespaceOf) =>
    withinScrape(
      Array.from({ length: 1000 }, (_, at) => ({ namespace: namespaceOf(at), name: `d${at}`, shardCount: 16 })),
    );
  expect(taken(() => "one")[0].deploymentNames).toHaveLength(SCRAPE_CALLS - 16);
  expect(taken(String)).toHaveLength(Math.floor(SCRAPE_CALLS / 17));
});
