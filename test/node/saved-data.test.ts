import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { restoreData, SAVED_DATA } from "../support/saved-data.ts";
import { ROOT, TestServer } from "../support/server.ts";

test.each(readdirSync(SAVED_DATA))("the data in %s opens whole, and takes new writes", async (file) => {
  const server = new TestServer();
  onTestFinished(() => server.stop());
  const answers = restoreData(file, server.dataDir);
  await server.restart();

  expect(answers.length).toBeGreaterThan(10);
  for (const { method, path, body, token, answer } of answers) {
    expect((await server.api(method, path, body, token)).body, path).toMatchObject(answer);
  }
  const change = await server.ok("POST", "worker-deployments/shop/set-current-version", { buildId: "v1" });
  expect(change).toMatchObject({ changed: true, previousVersion: "shop.v2" });
});

const SAVED_PLANS = join(ROOT, "test/fixtures/plans");

test.each(readdirSync(SAVED_PLANS))("the plan in %s is not stale, and does what it showed", async (file) => {
  const { namespace, setUp, plan } = JSON.parse(readFileSync(join(SAVED_PLANS, file), "utf8"));
  const server = await TestServer.start();
  onTestFinished(() => server.stop());
  for (const [method, path, body] of setUp) await server.ok(method, `../${namespace}/${path}`, body);

  expect(await server.ok("POST", `../${namespace}/apply`, { plan })).toMatchObject({
    changes: [
      { deployment: "plain", after: { options: { protect: true } } },
      { deployment: null, after: { options: { pollerTtlSeconds: 60 } } },
    ],
    deferred: [{ deployment: "late", pending: true, proposed: { current: "v3" } }],
    held: [{ deployment: "held" }],
  });
});
