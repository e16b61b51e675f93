import { abortAllDurableObjects } from "cloudflare:test";
import { env } from "cloudflare:workers";
import { describe, expect, test } from "vitest";
import { objectCalls, passThrough } from "./support/intercept.ts";
import { stage } from "./support/stage.ts";

const encode = encodeURIComponent;
const POLL = "task-queues/q/poll";
const ROUTE = "task-queues/q/route";
const BATCH = "task-queues/q/route-batch";
const CURRENT = "worker-deployments/d/set-current-version";
const RAMP = "worker-deployments/d/set-ramping-version";
const METADATA = "worker-deployment-versions/d/a/update-metadata";

const utf8 = (text) => new TextEncoder().encode(text);
/** Mostly two-byte letters, so that a limit counted in characters would show. */
const ofBytes = (size) => "é".repeat(size >> 1) + "x".repeat(size & 1);
const nested = (depth) => (depth === 0 ? 1 : [nested(depth - 1)]);
const polling = (fields, buildId = "c", deploymentName = "d") => ({
  identity: "newcomer",
  deploymentOptions: { deploymentName, buildId },
  ...fields,
});

async function fleet() {
  const s = stage();
  await s.poll("a");
  await s.poll("b");
  await s.setCurrent("a");
  return s;
}

/** Every write to D1 adds a change or a receipt. Earlier tests' builds drain meanwhile, with no key behind it. */
async function everything(s) {
  const counts = env.DB.prepare(
    `SELECT (SELECT count(*) FROM changes WHERE namespace = ? OR key_name = 'admin') AS changes,
            (SELECT count(*) FROM receipts) AS receipts`,
  );
  const { pollers, backlog } = await s.version("a");
  return { ...(await counts.bind(s.namespace).first()), deployment: await s.describe(), pollers, backlog };
}

async function expectRefused(s, request, status, reason, named) {
  const before = await everything(s);
  const answer = await s.api(...request);
  expect({ status: answer.status, ...answer.body }).toEqual({
    status,
    code: { 400: 3, 413: 8, 429: 8 }[status],
    reason,
    message: expect.stringContaining(named),
    problem: expect.any(String),
    remedy: [expect.objectContaining({ action: expect.any(String) })],
  });
  expect(await everything(s)).toEqual(before);
}

describe("a size at the limit passes, and one more is refused", () => {
  const INVALID = [400, "INVALID_ARGUMENT"];
  const TOO_LARGE = [413, "TOO_LARGE"];
  test.each([
    ["namespace", 255, INVALID, (n) => ["POST", `/api/v1/namespaces/${encode(ofBytes(n))}/${POLL}`, polling()]],
    ["deployment name in a path", 480, INVALID, (n) => ["POST", `worker-deployments/${encode(ofBytes(n))}`]],
    ["deployment name in a poll", 480, INVALID, (n) => ["POST", POLL, polling({}, "c", ofBytes(n))]],
    ["build id in a poll", 480, INVALID, (n) => ["POST", POLL, polling({}, ofBytes(n))]],
    ["build id in a version", 480, INVALID, (n) => ["POST", RAMP, unpolled({ version: `d.${ofBytes(n)}` })]],
    ["task queue", 255, INVALID, (n) => ["POST", `task-queues/${encode(ofBytes(n))}/poll`, polling()]],
    ["task queue, warm", 255, INVALID, (n) => ["GET", `task-queues/${"q".repeat(n)}/route?taskId=1`]],
    ["task id in a query", 1000, INVALID, (n) => ["GET", `${ROUTE}?taskId=${encode(ofBytes(n))}`]],
    ["task id in a body", 1000, INVALID, (n) => ["POST", ROUTE, { taskId: ofBytes(n) }]],
    ["task id in a batch", 1000, INVALID, (n) => ["POST", BATCH, { taskIds: ["x", ofBytes(n)] }]],
    ["identity", 1000, INVALID, (n) => ["POST", POLL, polling({ identity: ofBytes(n) })]],
    ["requestId", 1000, INVALID, (n) => ["POST", CURRENT, { buildId: "b", requestId: ofBytes(n) }]],
    ["salt", 1000, INVALID, (n) => ["POST", RAMP, { buildId: "b", percentage: 5, salt: ofBytes(n) }]],
    ["note", 4096, INVALID, (n) => ["POST", RAMP, { buildId: "b", percentage: 5, note: ofBytes(n) }]],
    ["percentage", 100, INVALID, (n) => ["POST", RAMP, { buildId: "b", percentage: n }]],
    ["waitSeconds", 25, INVALID, (n) => ["POST", POLL, polling({ waitSeconds: n })]],
    ["ids a batch", 10_000, TOO_LARGE, (n) => ["POST", BATCH, { taskIds: Array.from({ length: n }, (_, at) => at) }]],
    ["body", 2 * 1024 * 1024, TOO_LARGE, (n) => ["POST", RAMP, '{"buildId":"b","percentage":5}'.padEnd(n)]],
    ["JSON depth", 32, [400, "MALFORMED_REQUEST"], (n) => ["POST", METADATA, { upsertEntries: { k: nested(n - 2) } }]],
    // The key and the value's two quotes count too.
    ["metadata", 32 * 1024, TOO_LARGE, (n) => ["POST", METADATA, { upsertEntries: { k: ofBytes(n - 3) } }]],
  ])("%s: %d", async (_, limit, [status, reason], request) => {
    const s = await fleet();
    await s.route("warm-up");
    await expectRefused(s, request(limit + 1), status, reason, String(limit));
    await s.ok(...request(limit));
  });

  function unpolled(fields) {
    return { percentage: 5, allowNoPollers: true, ignoreMissingTaskQueues: true, ...fields };
  }

  test("metadata counts what is stored already, and removing makes room", async () => {
    const s = await fleet();
    const upsertEntries = { second: "x".repeat(20_000) };
    await s.ok("POST", METADATA, { upsertEntries: { first: "x".repeat(20_000) } });
    await expectRefused(s, ["POST", METADATA, { upsertEntries }], 413, "TOO_LARGE", "32768");
    const { metadata } = await s.ok("POST", METADATA, { upsertEntries, removeEntries: ["first"] });
    expect(metadata.entries).toEqual(upsertEntries);
  });
});

describe("count limits", () => {
  /** Copies a row under new names, which is far quicker than a thousand requests. */
  async function copyRow(table, where, copies, renamed) {
    const { results } = await env.DB.prepare(`SELECT name FROM pragma_table_info('${table}')`).all();
    const columns = results.map(({ name }) => name).filter((name) => name !== "id" || renamed.includes("id"));
    const values = columns.map((name) => (renamed.includes(name) ? "'copy-' || n" : `"${name}"`));
    await env.DB.prepare(
      `WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ${copies})
       INSERT INTO ${table} ("${columns.join('", "')}") SELECT ${values} FROM ${table}, numbers WHERE ${where}`,
    ).run();
  }

  async function withDeployments(count) {
    const s = await fleet();
    await s.ok("POST", "worker-deployments/empty");
    await copyRow("deployments", `namespace = '${s.namespace}' AND name = 'empty'`, count - 2, ["name"]);
    return s;
  }

  test("a namespace holds 1,000 deployments, however they are created, and a delete frees a place", async () => {
    const s = await withDeployments(999);
    await s.ok("POST", "worker-deployments/last");
    for (const request of [
      ["POST", "worker-deployments/extra"],
      ["POST", POLL, polling({}, "a", "extra")],
      ["POST", "worker-deployments/extra/set-current-version", { buildId: "a", allowNoPollers: true }],
    ]) {
      await expectRefused(s, request, 429, "LIMIT_REACHED", "1000 deployments");
    }
    await stage().ok("POST", "worker-deployments/extra");
    await s.ok("DELETE", "worker-deployments/last");
    await s.ok("POST", "worker-deployments/extra");
  });

  test("of two creations that both saw the last place free, one gets it", async ({ onTestFinished }) => {
    const s = await withDeployments(999);
    let writers = 0;
    onTestFinished(() => {
      objectCalls.around = passThrough;
    });
    objectCalls.around = async (call, proceed) => {
      if (call.writes) writers++;
      // Each waits on its own timer, since a promise cannot be shared between objects.
      while (call.writes && writers < 2) await scheduler.wait(5);
      return proceed();
    };
    const answers = await Promise.all(["x", "y"].map((name) => s.api("POST", `worker-deployments/${name}`)));
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 429]);
    expect((await s.describe(answers[0].status === 200 ? "x" : "y")).conflictToken).toBeTruthy();
    const history = env.DB.prepare(
      "SELECT count(*) AS n FROM changes WHERE namespace = ? AND deployment IN ('x', 'y')",
    );
    expect(await history.bind(s.namespace).first("n")).toBe(1);
  });

  test("a version holds 1,000 queues, and of two polls for the last place one gets it", async () => {
    const s = await fleet();
    await copyRow("version_queues", `namespace = '${s.namespace}' AND build_id = 'b'`, 998, ["name"]);
    await abortAllDurableObjects();
    const pollOn = (queue) => ["POST", `task-queues/${queue}/poll`, polling({}, "b")];
    const answers = await Promise.all(["x", "y"].map((queue) => s.api(...pollOn(queue))));
    expect(answers.map(({ status }) => status).sort()).toEqual([200, 429]);
    await expectRefused(s, pollOn("z"), 429, "LIMIT_REACHED", "1000 task queues");
    expect((await s.version("b")).versionTaskQueues).toHaveLength(1000);
    await s.poll("b");
  });

  test("a server holds 1,000 keys", async () => {
    const s = await fleet();
    const create = ["POST", "/api/v1/keys", { name: "k", role: "reader" }];
    const { id } = await s.ok(...create);
    await copyRow("api_keys", `id = '${id}'`, 998, ["id", "token_hash"]);
    await s.ok(...create);
    await expectRefused(s, create, 429, "LIMIT_REACHED", "1000 API keys");
    await env.DB.prepare("DELETE FROM api_keys").run();
  });
});

// The cases that do not depend on workerd's decoders or its stack are in test/unit/contract/malformed.test.ts.
test("what cannot be decoded is refused by name and changes nothing", async () => {
  const s = await fleet();
  for (const [request, named] of [
    [["POST", ROUTE, Uint8Array.from('{"taskId":"é"}', (one) => one.charCodeAt(0))], "UTF-8"],
    [["POST", RAMP, `{"note":${"[".repeat(1e5)}${"]".repeat(1e5)}}`], "32"],
    [["POST", "worker-deployments/%zz"], "%zz"],
    [["POST", "worker-deployments/%ED%A0%80"], "UTF-8"],
    [["GET", `${ROUTE}?taskId=%FF`], "%FF"],
  ]) {
    await expectRefused(s, request, 400, "MALFORMED_REQUEST", named);
  }
});

describe("odd text stays as it was sent", () => {
  const ODD = [
    "a\0b",
    "\0",
    "a\r\nb\n",
    `'"\`\\`,
    "%",
    "%2F",
    "a/b",
    "/",
    " a+b ",
    "?a=#&",
    "__proto__",
    "constructor",
  ];
  test.each([...ODD, "🚀", "e\u0301", "\ufeffa", "null", "1e3"])("%j", async (text) => {
    const name = text.startsWith("__") ? `x${text}` : text;
    const namespace = text;
    const version = { deploymentName: name, buildId: name };
    const versionPath = `worker-deployment-versions/${encode(name)}/${encode(name)}`;
    const s = stage({ namespace });
    const { lane } = await s.poll(name, { queue: text, deployment: name, identity: text, backlogs: { [name]: 7 } });
    const change = { deployment: name, identity: text, note: text, requestId: text, salt: text };
    const changed = await s.ramp(name, 100, change);
    await s.ok("POST", `${versionPath}/update-metadata`, { upsertEntries: Object.fromEntries([[text, text]]) });
    const key = await s.ok("POST", "/api/v1/keys", { name: text, role: "reader", namespace });

    async function check() {
      const edge = stage({ namespace, token: key.token });
      const route = await edge.route(text, text);
      expect(route).toMatchObject({ deploymentVersion: version, lane, reason: "RAMPING" });
      expect(await edge.ok("POST", `task-queues/${encode(text)}/route`, { taskId: text })).toEqual(route);
      const { workerDeployments } = await edge.ok("GET", "worker-deployments");
      expect(workerDeployments).toMatchObject([
        { name, routingConfig: { salt: text }, latestVersionSummary: { deploymentVersion: version } },
      ]);
      expect((await edge.describe(name)).workerDeploymentInfo.lastModifierIdentity).toBe(text);
      const described = await edge.version(name, name);
      expect(described).toMatchObject({ versionTaskQueues: [{ name: text }], pollers: [{ identity: text }] });
      expect(described.blockers.join()).toContain("backlog of 7");
      expect(Object.entries(described.workerDeploymentVersionInfo.metadata.entries)).toEqual([[text, text]]);
      expect(await s.ramp(name, 100, change)).toEqual(changed);
      const { keys } = await s.ok("GET", "/api/v1/keys");
      expect(keys.find(({ id }) => id === key.id)).toMatchObject({ name: text, namespace });
    }
    await check();
    await abortAllDurableObjects();
    await check();

    await s.ramp("", 0, { deployment: name });
    await s.leave(name, { queue: text, deployment: name, identity: text });
    await s.ok("DELETE", `${versionPath}?skipDrainage=true`);
    expect((await s.api("GET", versionPath)).body.reason).toBe("VERSION_NOT_FOUND");
  });

  test("ids are not trimmed, folded or normalised, and an integer means its digits", async () => {
    const s = await fleet();
    const ids = ["é", "e\u0301", "É", " é", "é ", "42", "042"];
    const buckets = await Promise.all(ids.map(async (id) => (await s.route(id)).bucket));
    expect(new Set(buckets).size).toBe(ids.length);
    expect((await s.ok("POST", ROUTE, { taskId: 42 })).bucket).toBe(buckets[5]);
  });
});

describe("a body reads the same however it was saved", () => {
  const text = JSON.stringify({ taskId: "commande-é-🚀" }, null, 2);
  const utf16le = (source) => new Uint8Array(Uint16Array.from(source.split(""), (unit) => unit.charCodeAt(0)).buffer);
  test.each([
    ["UTF-8 with a byte order mark", utf8(`\ufeff${text}`)],
    ["CRLF", utf8(`${text}\n`.replaceAll("\n", "\r\n"))],
    ["UTF-16LE", utf16le(`\ufeff${text}`)],
    ["UTF-16BE", utf16le(`\ufeff${text}`).map((_, at, bytes) => bytes[at ^ 1])],
    ["snake_case", text.replace("taskId", "task_id")],
  ])("%s", async (_, body) => {
    const s = stage();
    expect(await s.ok("POST", ROUTE, body)).toEqual(await s.route("commande-é-🚀"));
  });
});
