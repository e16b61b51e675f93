import { randomUUID } from "node:crypto";
import Plain from "pg-boss";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { lanePlans, versioned } from "../../src/adapters/pg-boss/index.ts";
import { laneOf, Rampline } from "../../src/client/index.ts";
import { startPostgres } from "../support/brokers.ts";
import { freePort, lacks } from "../support/programs.ts";
import { TestServer } from "../support/server.ts";
import { until } from "../support/until.ts";

vi.setConfig({ maxConcurrency: 10 });

const FAST = { pollingIntervalSeconds: 0.5 };

describe.skipIf(lacks("initdb")).concurrent("rampline/pg-boss", () => {
  let server;
  let postgres;
  let client;
  let plain;
  const bosses = [];
  const background = [];

  beforeAll(async () => {
    [server, postgres] = await Promise.all([TestServer.start(), startPostgres()]);
    client = new Rampline(server.clientOptions);
    plain = await new Plain({ connectionString: postgres.url, schedule: false, supervise: false }).start();
  });

  afterAll(async () => {
    await Promise.all([...bosses, plain].map((boss) => boss.stop({ graceful: false })));
    await Promise.all([server.stop(), postgres.stop()]);
    expect(background).toEqual([]);
  });

  const sql = async (text, ...values) => (await plain.getDb().executeSql(text, values)).rows;

  function bossOf(deployment, options = {}, bossOptions = {}) {
    const { PgBoss } = versioned({
      client,
      deployment,
      reportSeconds: 1,
      onError: (e) => background.push(e),
      ...options,
    });
    const boss = new PgBoss({
      connectionString: postgres.url,
      schedule: false,
      supervise: false,
      max: 4,
      ...bossOptions,
    });
    bosses.push(boss);
    return boss;
  }

  /** A queue with two producers that cannot reach their server, so each sends to a build of its own. */
  async function split(name, queueOptions = {}) {
    const away = new Rampline({ url: `http://127.0.0.1:${await freePort()}`, token: "none" });
    const producer = (fallbackBuild) => bossOf(name, { client: away, fallbackBuild, onError() {} }).start();
    const [a, b] = await Promise.all([producer("a"), producer("b")]);
    await a.createQueue(name, queueOptions);
    return { a, b };
  }

  /** A queue on which these builds have registered. The first is current, and none takes jobs. */
  async function stage(name, ...builds) {
    for (const buildId of builds) {
      await (await client.poller({ taskQueue: name, deploymentName: name, buildId }).ready()).close();
    }
    const handle = client.getHandle(name);
    await handle.setCurrentVersion(builds[0]);
    await until(async () => {
      const { body } = await server.api("POST", `task-queues/${name}/poll`, {});
      expect(body.lanes).toHaveLength(builds.length + 1);
      expect(body.lanes.find(({ buildId }) => buildId === builds[0]).forward).toBe(false);
    });
    const boss = await bossOf(name, { buildId: builds.at(-1) }).start();
    await boss.createQueue(name);
    return { handle, boss };
  }

  const lane = (name, buildId) => laneOf("default", { name, type: "workflow" }, { deploymentName: name, buildId });
  const rowsOf = (id) => sql("SELECT * FROM pgboss.job WHERE id = $1", id);
  const outcomes = async (handle) => (await handle.status()).versions[0].outcomes;

  test("lanes that are made at once have the queue's settings, and follow its updates", async () => {
    await plain.createQueue("letters").catch(() => plain.createQueue("letters"));
    const settings = { policy: "singleton", retryLimit: 7, retryDelay: 3, retryBackoff: true, deadLetter: "letters" };
    const { a, b } = await split("settings", { ...settings, expireInSeconds: 44, retentionMinutes: 55 });
    const ids = await Promise.all([a, b, a, b].map((boss) => boss.send("settings", {})));
    for (const id of ids) expect(await a.getJobById("settings", id)).toMatchObject({ ...settings, name: "settings" });
    await a.updateQueue("settings", { policy: "singleton", retryLimit: 1 });
    for (const build of ["a", "b"]) {
      const expected = { ...settings, retryLimit: 1, expireInSeconds: 44, retentionMinutes: 55 };
      expect(await plain.getQueue(lane("settings", build))).toMatchObject(expected);
    }
    expect((await a.getQueues()).filter(({ name }) => name.startsWith("settings"))).toHaveLength(1);
  });

  test.each([
    ["an id", "standard", () => ({ id: randomUUID() }), 1],
    ["a short queue's key", "short", () => ({ singletonKey: randomUUID() }), 1],
    ["a stately queue's key", "stately", () => ({ singletonKey: randomUUID() }), 1],
    ["a throttled key", "standard", () => ({ singletonKey: randomUUID(), singletonHours: 12 }), 1],
    ["a key that pg-boss itself lets through", "standard", () => ({ singletonKey: randomUUID() }), 2],
  ])("two lanes race for %s", async (title, policy, options, jobs) => {
    const name = title.replace(/\W+/g, "-");
    const { a, b } = await split(name, { policy });
    for (let round = 0; round < 30; round++) {
      const shared = options();
      const ids = await Promise.all([a.send(name, {}, shared), b.send(name, {}, shared)]);
      expect(ids.filter(Boolean)).toHaveLength(jobs);
    }
    expect(await a.getQueueSize(name)).toBe(30 * jobs);
  });

  test("commands reach every lane, and users' text stays text", async () => {
    const name = "it's; $1 --";
    const { a, b } = await split("text");
    await a.createQueue(name);
    const routingKey = "'); DROP TABLE pgboss.job; -- $&";
    const ids = await Promise.all([a.send(name, {}, { routingKey }), b.send({ name }), plain.send(name, {})]);
    expect(await sql("SELECT key FROM pgboss.rampline_stamp WHERE id = $1", ids[0])).toEqual([{ key: routingKey }]);
    expect(await a.getQueueSize(name)).toBe(3);
    expect(await a.cancel(name, [...ids, randomUUID()])).toMatchObject({ requested: 4, affected: 3 });
    expect(await a.getQueueSize(name)).toBe(0);
    expect(await a.resume(name, ids)).toMatchObject({ affected: 3 });
    await a.deleteJob(name, ids[1]);
    expect(await a.getJobById(name, ids[1])).toBeNull();
    await expect(a.deleteQueue(name)).rejects.toThrow(/foreign key/);
    await b.purgeQueue(name);
    expect(await a.getQueueSize(name)).toBe(0);
    await b.deleteQueue(name);
    await expect(a.send(name, {})).rejects.toThrow(/There is no queue.*createQueue/);
    await b.createQueue(name);
    expect(await a.getJobById(name, await a.send(name, { again: true }))).toMatchObject({ data: { again: true } });
  });

  test("a send in the user's transaction is undone with it", async () => {
    const { a } = await split("undone");
    const connection = await plain.getDb().pool.connect();
    await connection.query("BEGIN");
    const id = await a.send("undone", {}, { db: { executeSql: (text, values) => connection.query(text, values) } });
    expect((await connection.query("SELECT FROM pgboss.job WHERE id = $1", [id])).rowCount).toBe(1);
    await connection.query("ROLLBACK");
    connection.release();
    expect(await rowsOf(id)).toEqual([]);
    expect(await sql("SELECT FROM pgboss.rampline_stamp WHERE id = $1", id)).toEqual([]);
  });

  test("a handler gets what a plain one gets", async () => {
    const { boss } = await stage("same", "v1");
    const data = { list: [1, null], rampline: "mine" };
    const id = await boss.send("same", data, { routingKey: 7 });
    const handler = vi.fn(async () => ({ done: true }));
    await boss.work("same", FAST, handler);
    await until(async () => expect(await boss.getJobById("same", id)).toMatchObject({ output: { done: true } }));
    expect(handler.mock.calls).toEqual([[[{ id, name: "same", data, expireInSeconds: "900.000000" }]]]);
  });

  test("a move keeps the job whole, and takes an active one only once it has expired", async () => {
    const { handle, boss } = await stage("moves", "old", "new");
    const [from, to] = [lane("moves", "old"), lane("moves", "new")];
    const send = (options) => boss.send("moves", { n: 1 }, options);
    const [held, dead, spent, retried] = [await send(), await send(), await send({ retryLimit: 0 }), await send()];
    await plain.fetch(from, { batchSize: 4 });
    await plain.fail(from, retried);
    await sql("UPDATE pgboss.job SET retry_count = 1, start_after = now() + '1 hour' WHERE id = $1", retried);
    await sql("UPDATE pgboss.job SET started_on = now() - interval '1 hour' WHERE id = ANY($1)", [dead, spent]);
    const delayed = await send({ startAfter: 3600, priority: 9, singletonKey: "k" });
    const before = await Promise.all([delayed, retried].map(rowsOf));
    const ran = [];
    await boss.work("moves", FAST, async ([job]) => ran.push(job.id));
    await handle.setCurrentVersion("new");
    await until(async () => expect(await plain.getQueueSize(from, { before: "completed" })).toBe(1));
    expect(await Promise.all([delayed, retried].map(rowsOf))).toEqual(before.map(([row]) => [{ ...row, name: to }]));
    expect(await rowsOf(held)).toMatchObject([{ name: from, state: "active" }]);
    await until(async () => expect(await rowsOf(dead)).toMatchObject([{ state: "completed", retry_count: 1 }]));
    expect(ran).toEqual([dead]);
    expect(await rowsOf(spent)).toMatchObject([{ name: to, retry_count: 0 }]);
    await boss.stop();
    await until(async () => expect(await outcomes(handle)).toEqual({ succeeded: 0, failed: 0 }));
  });

  test("only first attempts count, and a timeout or a call of fail() is a failure", async () => {
    const { handle, boss } = await stage("outcomes", "v1");
    const acts = {
      pass: async () => {},
      throw: () => Promise.reject(new Error("no")),
      hang: () => new Promise(() => {}),
      fail: (id) => boss.fail("outcomes", id),
    };
    for (const act of Object.keys(acts)) {
      await boss.send(
        "outcomes",
        { act },
        { retryLimit: act === "throw" ? 2 : 0, expireInSeconds: act === "hang" ? 1 : 99 },
      );
    }
    for (let n = 0; n < 2; n++) await boss.work("outcomes", FAST, ([job]) => acts[job.data.act](job.id));
    await until(async () => expect(await boss.getQueueSize("outcomes", { before: "completed" })).toBe(0));
    await boss.stop();
    await until(async () => expect(await outcomes(handle)).toEqual({ succeeded: 1, failed: 3 }));
  });

  test("an attempt whose worker died counts as a failure of that build", async () => {
    const { handle } = await stage("died", "v1");
    // Maintenance covers a whole schema.
    const boss = await bossOf("died", { buildId: "v1" }, { schema: "died" }).start();
    await boss.createQueue("died");
    await boss.send("died", {});
    await sql("UPDATE died.job SET state = 'active', started_on = now() - interval '1 hour'");
    await boss.maintain();
    await boss.work("died", FAST, async () => {});
    await until(async () => expect(await outcomes(handle)).toEqual({ succeeded: 0, failed: 1 }));
  });

  test("with the server away, each job of a batch sends its next step, and the closes wait", async () => {
    const { boss } = await stage("batch", "v1");
    const ids = ["batch-1", "batch-2", "batch-3"];
    for (const executionId of ids) await boss.send("batch", { executionId }, { executionId });
    await boss.stop();
    const away = new Rampline({ url: `http://127.0.0.1:${await freePort()}`, token: "none", retries: 0 });
    const worker = await bossOf("batch", { client: away, buildId: "v1", onError() {} }).start();
    await worker.work("batch", { ...FAST, batchSize: 10 }, async (jobs) => {
      for (const { executionId } of jobs.map(({ data }) => data)) {
        if (executionId) await worker.send("batch", {}, { executionId, closesExecution: true });
      }
    });
    const owed = () => sql("SELECT execution_id AS id FROM pgboss.rampline_close WHERE queue = 'batch' ORDER BY 1");
    await until(async () => expect(await owed()).toEqual(ids.map((id) => ({ id }))));
  });

  test("an execution closes on its last failure, not before", async () => {
    const { boss } = await stage("closes", "v1");
    await boss.send("closes", {}, { executionId: "closes-1", closesExecution: true, retryLimit: 2 });
    const open = () =>
      client
        .getHandle("closes")
        .status()
        .then(({ versions }) => versions[0].openExecutions);
    const owed = [];
    await boss.work("closes", FAST, async () => {
      owed.push(await sql("SELECT closes FROM pgboss.rampline_stamp WHERE queue = 'closes'"));
      throw new Error("no");
    });
    await until(() => expect(owed).toEqual(Array(3).fill([{ closes: true }])));
    await until(async () => expect(await open()).toBe(0));
    await expect(boss.send("closes", {}, { executionId: "closes-2", priority: 0.5 })).rejects.toThrow(/priority/);
    await expect(client.executions.describe("closes-2")).rejects.toMatchObject({ name: "NotFoundError" });
  });

  test("the sweep closes for a job that ended unseen, and drops the stamps of jobs that are gone", async () => {
    const { handle, boss } = await stage("sweep", "v1");
    const unseen = await boss.send("sweep", {}, { executionId: "sweep-1", closesExecution: true });
    await plain.fetch(lane("sweep", "v1"));
    await plain.complete(lane("sweep", "v1"), unseen);
    await boss.deleteJob("sweep", await boss.send("sweep", {}));
    await boss.stop();
    const waiting = await (await boss.start()).send("sweep", {});
    await until(async () => {
      const stamps = await sql(
        "SELECT id, closes FROM pgboss.rampline_stamp WHERE queue = 'sweep' ORDER BY stamped_on",
      );
      expect(stamps).toEqual([unseen, waiting].map((id) => ({ id, closes: false })));
      expect((await handle.status()).versions[0].openExecutions).toBe(0);
    });
  });

  test("a schedule replaces a plain one, and its tick is routed with its options", async () => {
    await stage("cron", "v1");
    const options = { schedule: true, cronMonitorIntervalSeconds: 1, cronWorkerIntervalSeconds: 1 };
    const boss = await bossOf("cron", {}, options).start();
    await plain.schedule("cron", "0 0 29 2 *");
    await boss.schedule("cron", "* * * * *", { tick: true }, { priority: 4 });
    expect(await boss.getSchedules()).toMatchObject([{ name: "cron", cron: "* * * * *" }]);
    await until(async () => {
      const [job] = await sql("SELECT data, priority FROM pgboss.job WHERE name = $1", lane("cron", "v1"));
      expect(job).toEqual({ data: { tick: true }, priority: 4 });
    });
    await boss.unschedule("cron");
    expect(await boss.getSchedules()).toEqual([]);
    await expect(boss.schedule("cron", "* * * * *", {}, { executionId: "x" })).rejects.toThrow(/takes no executionId/);
  });

  test("a lost connection goes to the error listener, or to onError if there is none", async () => {
    const [unheard, heard] = [[], []];
    const boss = await bossOf("lost", { onError: (error) => unheard.push(error.message) }).start();
    boss.getDb().emit("error", new Error("first"));
    boss.on("error", (error) => heard.push(error.message));
    boss.getDb().emit("error", new Error("second"));
    expect([unheard, heard]).toEqual([["first"], ["second"]]);
  });

  test("without migrate, start() names the missing tables, and works once they are there", async () => {
    await sql(Plain.getConstructionPlans("own"));
    const boss = bossOf("own", {}, { schema: "own", migrate: false });
    await expect(boss.send("own", {})).rejects.toThrow(/Await start/);
    await expect(boss.start()).rejects.toThrow(/lanePlans/);
    await sql(lanePlans("own"));
    await (await boss.start()).createQueue("own");
    expect(await boss.getJobById("own", await boss.send("own", { n: 1 }))).toMatchObject({ data: { n: 1 } });
    await expect(boss.work("own", async () => {})).rejects.toThrow(/needs a buildId/);
    expect(() => lanePlans("a; b")).toThrow(/letters, digits/);
  });
});
