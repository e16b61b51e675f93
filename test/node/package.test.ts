import { cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { pathToFileURL } from "node:url";
import { build } from "esbuild";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { launch, ROOT, tempFolder } from "../support/server.ts";

const INSTALL_MS = 300_000;
const manifest = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const PEERS = Object.keys(manifest.peerDependencies);
const CHEAPLY = { npm_config_prefer_offline: "true", npm_config_audit: "false", npm_config_fund: "false" };

const scratch = tempFolder();
/** A copy of the sources. Packing builds, and must not do so under the other tests' servers. */
const source = join(scratch, "source");

async function run(cwd, command, args, env = {}) {
  const { code, stdout, stderr } = await launch(command, args, { cwd, env: { ...CHEAPLY, ...env } }).finished;
  expect(code, `${command} ${args.join(" ")}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}

const evaluate = (project, code, env) => run(project, process.execPath, ["--input-type=module", "-e", code], env);

async function install(project, ...args) {
  mkdirSync(project);
  writeFileSync(join(project, "package.json"), JSON.stringify({ private: true, type: "module" }));
  await run(project, "npm", ["install", ...args]);
}

function compile(project, code, options) {
  const compilerOptions = { strict: true, noEmit: true, skipLibCheck: false, target: "es2022", types: [], ...options };
  writeFileSync(join(project, "use.ts"), code);
  writeFileSync(join(project, "tsconfig.json"), JSON.stringify({ compilerOptions, files: ["use.ts"] }));
  return run(project, process.execPath, [join(ROOT, "node_modules/typescript/bin/tsc")]);
}

// Each expected error proves that a type has not decayed to `any`.
const CLIENT_USE = `
  import { Rampline, RefusedError, type RouteAnswer } from "rampline";
  const client = new Rampline({ token: "t" });
  const route: RouteAnswer = await client.route("orders", 1);
  export const lane: string = route.lane;
  // @ts-expect-error
  export const bucket: string = route.bucket;
  // @ts-expect-error
  export const safe: string = (await client.getHandle("shop").status()).versions[0].safeToStop;
  // @ts-expect-error
  await client.getHandle("shop").setRampingVersion("v2", "20");
  export const reasonOf = (error: unknown) => error instanceof RefusedError && error.reason === "NO_POLLERS";`;

const ADAPTER_USE = `
  import { versioned } from "rampline/bullmq";
  import * as boss from "rampline/pg-boss";
  const { Queue, Worker } = versioned({ deployment: "shop", buildId: "v1" });
  const connection = { host: "127.0.0.1" };
  const orders = new Queue<{ id: string }>("orders", { connection });
  await orders.add("charge", { id: "1" }, { executionId: "1", closesExecution: true, attempts: 3 });
  // @ts-expect-error
  await orders.add("charge", { id: 1 });
  // @ts-expect-error
  await orders.add("charge", { id: "1" }, { executionId: 1 });
  new Worker<{ id: string }>("orders", async (job) => job.data.id.length, { connection });
  // @ts-expect-error
  export const notAny: number = boss.versioned;`;

beforeAll(async () => {
  const unwanted = ["node_modules", "dist", ".git", ".wrangler", ".rampline", ".dev.vars"];
  cpSync(ROOT, source, { recursive: true, filter: (path) => !unwanted.includes(relative(ROOT, path)) });
});
afterAll(() => rmSync(scratch, { recursive: true, force: true }));

function worksWhenInstalled(project) {
  test("serves, and routes through the client", async () => {
    const env = { RAMPLINE_TOKEN: "test-admin-token" };
    const server = launch("npx", ["--no", "--", "rampline", "serve", "--port", "0"], { cwd: project, env });
    onTestFinished(async () => {
      server.child.kill();
      await server.finished;
    });
    const code = `
      import { Rampline } from "rampline";
      const client = new Rampline();
      const poller = client.poller({ taskQueue: "orders", deploymentName: "shop", buildId: "v1" });
      await poller.ready();
      await client.getHandle("shop").setCurrentVersion("v1");
      console.log(JSON.stringify(await client.route("orders", "order-1", { fresh: true })));
      await client.close();`;
    const RAMPLINE_URL = await server.printed(/listening on (\S+)\n/);
    expect(JSON.parse(await evaluate(project, code, { ...env, RAMPLINE_URL }))).toMatchObject({
      deploymentVersion: { deploymentName: "shop", buildId: "v1" },
      reason: "CURRENT",
    });
  });

  test("has client types that compile under strict, without Node's", async () => {
    expect(await compile(project, CLIENT_USE, { module: "nodenext" })).toBe("");
  });

  test("passes the dry run of a deploy", async () => {
    const printed = await run(project, "npx", ["--no", "--", "rampline", "deploy", "--dry-run"]);
    expect(printed).toContain("env.DB");
    expect(printed).toContain("env.DEPLOYMENTS");
  });
}

function fromGit() {
  const project = join(scratch, "from-git");
  beforeAll(async () => {
    const git = (...args) =>
      run(source, "git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], {
        GIT_CONFIG_GLOBAL: "/dev/null",
      });
    await git("init");
    await git("add", ".");
    await git("commit", "-m", "Sources");
    await install(project, `git+${pathToFileURL(source)}`);
  }, INSTALL_MS);

  worksWhenInstalled(project);

  test("brings no peer and no build tool along", () => {
    const unwanted = [...PEERS, "typescript", "hono"];
    expect(unwanted.filter((name) => existsSync(join(project, "node_modules", name)))).toEqual([]);
  });
}

function fromTarball() {
  const project = join(scratch, "from-tarball");
  const home = join(project, "node_modules/rampline");
  beforeAll(async () => {
    symlinkSync(join(ROOT, "node_modules"), join(source, "node_modules"));
    mkdirSync(join(source, "dist/client"), { recursive: true });
    writeFileSync(join(source, "dist/client/chunk-OLD.js"), "");
    const [{ filename }] = JSON.parse(await run(source, "npm", ["pack", "--json"]));
    // npm links the checkout's own copies of these. The install from git fetches its dependencies as a user's does.
    const linked = [...Object.keys(manifest.dependencies), ...PEERS, "@types/node"].map((name) =>
      join(ROOT, "node_modules", name),
    );
    await install(project, "--offline", "--ignore-scripts", "--no-install-links", join(source, filename), ...linked);
  }, INSTALL_MS);

  worksWhenInstalled(project);

  test("holds nothing from an earlier build", () => {
    expect(readdirSync(join(home, "dist/client"))).not.toContain("chunk-OLD.js");
  });

  test("importing the client loads no server code and no library", async () => {
    const stdin = { contents: 'import "rampline"', resolveDir: project };
    const options = { absWorkingDir: home, bundle: true, platform: "node", write: false, metafile: true };
    const { "<stdin>": _, ...loaded } = (await build({ ...options, stdin })).metafile.inputs;
    const imports = Object.values(loaded).flatMap(({ imports }) => imports.map(({ path }) => path));
    expect([...Object.keys(loaded), ...imports].filter((path) => !path.startsWith("dist/client/"))).toEqual([]);

    // esbuild heads each module of a bundle with its path.
    const text = Object.keys(loaded).map((path) => readFileSync(join(home, path), "utf8"));
    const folders = text.join("\n").match(/(?<=^\/\/ )[^/\s]+\/[^/\s]+(?=\/\S+$)/gm);
    expect(new Set(folders)).toEqual(new Set(["src/client", "src/contract", "src/core"]));
  });

  test("each adapter throws the client's own error classes", async () => {
    const code = `
      import { InvalidRequestError } from "rampline";
      for (const adapter of ["rampline/bullmq", "rampline/pg-boss"]) {
        const { versioned } = await import(adapter);
        try {
          versioned({ deployment: "", token: "t" });
        } catch (error) {
          console.log(error instanceof InvalidRequestError);
        }
      }`;
    expect(await evaluate(project, code)).toBe("true\ntrue\n");
  });

  test("has adapter types that compile under strict, for a bundler too", async () => {
    const options = { module: "preserve", moduleResolution: "bundler", types: ["node"] };
    expect(await compile(project, ADAPTER_USE, options)).toBe("");
  });
}

// For an install from git, npm fetches every build tool. So that is a step of its own: npm run test:git-install.
if (process.env.TEST_GIT_INSTALL) describe("from git, without the peers", fromGit);
else describe("from a tarball, with the peers", fromTarball);
