import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { installPackage } from "../support/installed-package.ts";
import { launch, ROOT, tempFolder } from "../support/server.ts";

function fakeCloudflare(initial = {}) {
  const folder = tempFolder();
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const cli = join(installPackage(folder, ["wrangler"]), "dist/cli.js");
  cpSync(join(ROOT, "test/support/fake-wrangler.cjs"), join(folder, "node_modules/wrangler/index.js"));
  writeFileSync(join(folder, "node_modules/wrangler/package.json"), "{}");
  const file = join(folder, "account.json");
  writeFileSync(file, JSON.stringify({ databases: [{ name: "other", uuid: "other-id" }], commands: [], ...initial }));
  return {
    deploy: (flags = [], env = {}) =>
      launch(process.execPath, [cli, "deploy", ...flags], { cwd: folder, env: { FAKE_ACCOUNT: file, ...env } })
        .finished,
    account: () => JSON.parse(readFileSync(file, "utf8")),
  };
}

const deployedBefore = {
  databases: [{ name: "rampline", uuid: "old-id" }],
  worker: { database: "old-id", secrets: { RAMPLINE_TOKEN: "old-token" } },
};

describe("rampline deploy", () => {
  test("creates and migrates the database, deploys, and prints the token that it set", async () => {
    const { deploy, account } = fakeCloudflare();
    const { code, stdout } = await deploy();
    const { commands, databases, worker } = account();
    expect(code).toBe(0);
    expect(commands).toEqual([
      "d1 list --json",
      "d1 create rampline --update-config=false",
      "d1 list --json",
      "d1 migrations apply DB --remote",
      "deploy",
      "secret list --format json",
      "secret put RAMPLINE_TOKEN",
    ]);
    expect(databases[1].migrations).toEqual(readdirSync(join(ROOT, "migrations")).filter((f) => f.endsWith(".sql")));
    expect(worker).toEqual({
      database: "new-id",
      secrets: { RAMPLINE_TOKEN: expect.stringMatching(/^[0-9a-f]{64}$/) },
    });
    expect(stdout).toContain(worker.secrets.RAMPLINE_TOKEN);
  });

  test("keeps an existing database and token, whatever the environment holds", async () => {
    const { deploy, account } = fakeCloudflare(deployedBefore);
    const { stdout } = await deploy(["--json"], { RAMPLINE_TOKEN: "another" });
    expect(JSON.parse(stdout)).toEqual({ secret: "kept" });
    expect(account().worker).toEqual(deployedBefore.worker);
  });

  test("replaces the token when asked, and does not print one that was given", async () => {
    const { deploy, account } = fakeCloudflare(deployedBefore);
    const { stdout, stderr } = await deploy(["--replace-token"], { RAMPLINE_TOKEN: "given-token" });
    expect(account().worker.secrets).toEqual({ RAMPLINE_TOKEN: "given-token" });
    expect(stdout + stderr).not.toContain("given-token");
  });

  test("deploys nothing after a failed migration, and finishes when run again", async () => {
    const { deploy, account } = fakeCloudflare();
    const failed = await deploy([], { FAKE_FAILURE: "d1 migrations apply DB --remote" });
    expect(failed.code).toBe(1);
    expect(failed.stderr).toContain('error: "wrangler d1 migrations apply DB --remote" failed.');
    expect(account().worker).toBeUndefined();
    expect((await deploy()).code).toBe(0);
    expect(account().worker.database).toBe("new-id");
  });

  test("deploys nothing after a migration that was killed", async () => {
    const { deploy, account } = fakeCloudflare();
    const { code, stderr } = await deploy([], { FAKE_KILL: "d1 migrations apply DB --remote" });
    expect([code, account().worker]).toEqual([1, undefined]);
    expect(stderr).toContain("was interrupted");
  });

  test("leaves the token alone when it cannot tell whether there is one", async () => {
    const { deploy, account } = fakeCloudflare(deployedBefore);
    expect((await deploy([], { FAKE_FAILURE: "secret list --format json" })).code).toBe(1);
    expect(account().worker).toEqual(deployedBefore.worker);
  });
});
