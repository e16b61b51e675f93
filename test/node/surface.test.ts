import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { ROOT } from "../support/server.ts";
import { breaks, publicSurface } from "../support/surface/surface.ts";

const RECORDINGS = join(ROOT, "test/fixtures/surface");
const ROLLBACK = "POST /api/v1/namespaces/{namespace}/worker-deployments/{name}/rollback";

let present;
beforeAll(async () => {
  present = await publicSurface();
});

test.each(readdirSync(RECORDINGS))("all that %s recorded is still offered", (file) => {
  expect(breaks(JSON.parse(readFileSync(join(RECORDINGS, file), "utf8")), present)).toEqual([]);
});

test.each([
  [ROLLBACK, "takes body.toRevision: integer"],
  [ROLLBACK, "does without body.toRevision"],
  [ROLLBACK, "always gives answer.changed"],
  ["rampline rollout start", "takes --steps with a value"],
  ["import rampline/bullmq", "exports RoutedJobOptions"],
  ["rampline: handle", "has setRampingVersion"],
  ["exit codes", "rolledBack is 6"],
])("it is a break if %s no longer %s", (subject, fact) => {
  const reduced = { ...present, [subject]: present[subject].filter((kept) => kept !== fact) };
  expect(breaks(present, reduced)).toEqual([`${subject} no longer ${fact}`]);
});

test("an addition is a break only if old callers must send it", () => {
  const withFacts = (...facts) => ({ ...present, [ROLLBACK]: [...present[ROLLBACK], ...facts], "GET /new": [] });
  expect(breaks(present, withFacts("takes body.freeze", "needs body.freeze.note"))).toEqual([]);
  expect(breaks(present, withFacts("needs body.freeze"))).toEqual([`${ROLLBACK} now needs body.freeze`]);
});
