import { expect, test } from "vitest";
import { fuzzParsers } from "../support/fuzz/parser-run.ts";
import { fuzzServer } from "../support/fuzz/server.ts";

test.concurrent("every route accepts a request, and answers mutated ones cleanly", async () => {
  const report = await fuzzServer({ requests: 350, seed: 1, lanes: 1 });
  expect(report.faults).toEqual([]);
  expect(Object.keys(report.accepted).length).toBeGreaterThan(50);
  expect(report.statuses[400]).toBeGreaterThan(20);
});

test.concurrent("each parser gives a value or its own refusal, in a capped heap", async () => {
  const { code, stdout, stderr } = await fuzzParsers(50, 1);
  expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
  for (const line of stdout.trim().split("\n")) expect(line).toMatch(/: [1-9]\d* values, [1-9]\d* refusals$/);
});
