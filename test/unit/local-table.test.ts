import fc from "fast-check";
import { expect, test } from "vitest";
import { LocalTable } from "../../src/client/local-table.ts";
import { spellTarget, spellVersioningInfo } from "../../src/contract/routing.ts";
import { idProblem } from "../../src/core/names.ts";
import { bucketIn, targetAt } from "../../src/core/routing/routing.ts";

const target = (buildId, reason, revision) => ({
  version: { deploymentName: "d", buildId },
  lane: `q-${buildId}`,
  reason,
  revision,
});
const unicode = fc.string({ unit: "binary", maxLength: 40 });
const routing = fc.record({
  current: fc.constant(target("a", "CURRENT", 3)),
  ramp: fc.option(
    fc.record({
      target: fc.constant(target("b", "RAMPING", 4)),
      percentage: fc.integer({ min: 0, max: 100 }),
      salt: fc.oneof(fc.constantFrom("", "d:b", "s".repeat(1000)), unicode),
    }),
  ),
  updatedAt: fc.constant(0),
});
const edge = fc.constantFrom(
  "",
  "a\ud800",
  "x".repeat(1000),
  "x".repeat(1001),
  "é".repeat(500),
  "é".repeat(500) + "x".repeat(500),
  `${"x".repeat(999)}é`,
);
const id = fc.oneof(fc.uuid(), fc.string(), unicode, fc.maxSafeInteger(), edge);

test("a local table answers and refuses as the core does, whatever it routed before", () => {
  fc.assert(
    fc.property(routing, fc.array(id), (routing, ids) => {
      const table = new LocalTable(spellVersioningInfo(routing));
      for (const id of ids) {
        const problem = idProblem(String(id));
        const bucket = bucketIn(routing, String(id));
        if (problem) expect(() => table.route(id)).toThrow(problem);
        else expect(table.route(id)).toEqual({ ...spellTarget(targetAt(routing, bucket)), bucket });
      }
    }),
    { seed: 7, numRuns: 300 },
  );
});
