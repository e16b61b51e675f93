import { cpSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { checkRelease, TESTED } from "../../src/adapters/shared/release.ts";
import { serviceOf } from "../../src/adapters/shared/service.ts";
import { startRedis } from "../support/brokers.ts";
import { lacks } from "../support/programs.ts";
import { launch, ROOT, TestServer, tempFolder } from "../support/server.ts";

const evaluate = (cwd, code, env) => launch(process.execPath, ["--input-type=module", "-e", code], { cwd, env });

describe("a queue library's release", () => {
  test("is the tested one here, and npm is told of no range to refuse", () => {
    const { devDependencies, peerDependencies } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
    expect(devDependencies).toMatchObject(TESTED);
    expect(new Set(Object.values(peerDependencies))).toEqual(new Set(["*"]));
  });

  test("is refused if older or of another major version, and warned of once if of a later minor one", () => {
    const warn = vi.spyOn(process, "emitWarning").mockImplementation(() => {});
    onTestFinished(() => warn.mockRestore());
    for (const release of ["9.9.9", "10.3.9", "10.4.1", "11.4.2"])
      expect(() => checkRelease("pg-boss", release)).toThrow(`has ${release}. Install pg-boss@10.4.2.`);
    for (const release of ["10.4.2", "10.4.10"]) checkRelease("pg-boss", release);
    expect(warn).not.toHaveBeenCalled();
    for (const release of ["10.10.0", "10.10.0"]) checkRelease("pg-boss", release);
    expect(warn).toHaveBeenCalledOnce();
  });

  test("is read from the project, also where the package has no default export and hides its manifest", async () => {
    const project = tempFolder();
    onTestFinished(() => rmSync(project, { recursive: true, force: true }));
    const [home, boss] = ["rampline", "pg-boss"].map((name) => join(project, "node_modules", name));
    cpSync(join(ROOT, "dist/client"), join(home, "dist/client"), { recursive: true });
    symlinkSync(join(ROOT, "package.json"), join(home, "package.json"));
    mkdirSync(boss);
    writeFileSync(join(boss, "package.json"), JSON.stringify({ version: "12.0.0", exports: "./index.mjs" }));
    writeFileSync(join(boss, "index.mjs"), "export class PgBoss {}");
    const code = `import { versioned } from "rampline/pg-boss"; versioned({ deployment: "shop", token: "t" });`;
    expect((await evaluate(project, code).finished).stderr).toContain("has 12.0.0. Install pg-boss@10.4.2.");
  });
});

test("the default log names each address of a refused connection", () => {
  const warn = vi.spyOn(console, "warn").mockImplementation(() => {});
  onTestFinished(() => warn.mockRestore());
  serviceOf({ deployment: "shop", token: "t" }).onError(new AggregateError([new Error("v6"), new Error("v4")]));
  expect(warn.mock.calls).toEqual([["rampline: v6; v4"]]);
});

test.skipIf(lacks("redis-server"))(
  "with no error listener, a loss of Redis is logged once and ends nothing",
  async () => {
    const [server, redis] = await Promise.all([TestServer.start(), startRedis()]);
    const code = `
    import { versioned } from "rampline/bullmq";
    const { Queue, Worker, QueueEvents, FlowProducer } = versioned({ deployment: "shop", buildId: "v1" });
    let retries = 0;
    function retryStrategy() {
      if (++retries === 60) console.log("still running");
      return 10;
    }
    const options = { connection: { host: "${redis.host}", port: ${redis.port}, retryStrategy } };
    const parts = [new Queue("q", options), new Worker("q", async () => {}, options), new QueueEvents("q", options)];
    await Promise.all([...parts, new FlowProducer(options)].map((part) => part.waitUntilReady()));
    console.log("ready");`;
    const app = evaluate(ROOT, code, { RAMPLINE_URL: server.url, RAMPLINE_TOKEN: server.token });
    onTestFinished(async () => {
      app.child.kill();
      await Promise.all([server.stop(), redis.stop()]);
    });
    await app.printed(/ready/);
    await redis.stop();
    await app.printed(/still running/);
    app.child.kill();
    const lines = (await app.finished).stderr.trim().split("\n");
    expect(lines.filter((line) => !line.startsWith("rampline: ")).length).toBe(0);
    expect(lines.filter((line) => line.includes("ECONNREFUSED"))).toHaveLength(1);
  },
);
