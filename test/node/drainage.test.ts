import { afterAll, beforeAll, expect, test } from "vitest";
import { TestServer } from "../support/server.ts";

let server: TestServer;
beforeAll(async () => {
  server = await TestServer.start();
});
afterAll(() => server.stop());

const eventually = (read) => expect.poll(read, { timeout: 60_000, interval: 25 });

/** A deployment with builds a and b on a queue of its own name. Build a is current. */
async function deploy(name) {
  const promote = (buildId) => server.ok("POST", `worker-deployments/${name}/set-current-version`, { buildId });
  for (const buildId of ["a", "b"]) {
    const deploymentOptions = { deploymentName: name, buildId };
    await server.ok("POST", `task-queues/${name}/poll`, { identity: buildId, deploymentOptions });
  }
  await promote("a");
  const version = (buildId) => server.ok("GET", `worker-deployment-versions/${name}/${buildId}`);
  return {
    promote,
    version,
    drainage: async (buildId) => (await version(buildId)).workerDeploymentVersionInfo.drainageInfo,
    pin: (executionId) =>
      server.ok("POST", "executions/start", { executionId, taskQueue: name, behavior: "pinned", requestId: "r" }),
    close: (executionId) => server.ok("POST", "executions/close", { executionId }),
  };
}

const DRAINED = { status: "VERSION_DRAINAGE_STATUS_DRAINED" };

test("under eight clients, a build is drained only after its last close, and takes no pin afterwards", async () => {
  const d = await deploy("busy");
  const runs = [];
  let running = true;
  async function client(name) {
    const open = [];
    for (let n = 0; running; n++) {
      const run = { id: `${name}-${n}` };
      run.buildId = (await d.pin(run.id)).deploymentVersion.buildId;
      runs.push(run);
      open.push(run);
      if (open.length <= 3) continue;
      const oldest = open.shift();
      oldest.closeSentAt = Date.now();
      await d.close(oldest.id);
    }
  }
  const clients = Promise.all(Array.from({ length: 8 }, (_, name) => client(name)));
  try {
    await eventually(() => runs.length).toBeGreaterThan(50);
    await d.promote("b");
    await eventually(() => d.drainage("a")).toMatchObject(DRAINED);
    const soFar = runs.length;
    await eventually(() => runs.length).toBeGreaterThan(soFar + 50);
  } finally {
    running = false;
    await clients;
  }

  const drainage = await d.drainage("a");
  const drainedAt = Date.parse(drainage.lastChangedTime);
  const onA = runs.filter(({ buildId }) => buildId === "a");
  expect(drainage).toMatchObject(DRAINED);
  expect(onA.filter(({ closeSentAt }) => !(closeSentAt <= drainedAt))).toEqual([]);
  expect(await d.version("a")).toMatchObject({ openExecutions: 0, safeToStop: true });
  expect((await d.version("b")).openExecutions).toBe(8 * 3);
});

test("pins and their request ids survive kill -9, and the build drains once they close", async () => {
  const d = await deploy("crash");
  const ids = Array.from({ length: 12 }, (_, n) => `order-${n}`);
  const started = await Promise.all(ids.map(d.pin));
  await d.promote("b");
  await server.kill();
  await server.restart();
  expect(await d.version("a")).toMatchObject({ openExecutions: 12, safeToStop: false });
  expect(await Promise.all(ids.map(d.pin))).toEqual(started);
  for (const executionId of ids) {
    expect((await server.ok("POST", "executions/route", { executionId })).deploymentVersion.buildId).toBe("a");
    await d.close(executionId);
  }
  await eventually(() => d.drainage("a")).toMatchObject(DRAINED);
});
