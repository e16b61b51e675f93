import { expect, test } from "vitest";
import { failureRate, span } from "../../../src/dashboard/format.ts";

test("spans and rates read as a person would say them", () => {
  expect([-3, 0.9, 59, 60, 3725, 86_405].map((seconds) => span(seconds))).toEqual([
    "0s",
    "0s",
    "59s",
    "1m",
    "1h 2m",
    "1d",
  ]);
  expect(failureRate({ succeeded: 0, failed: 0 })).toBe("–");
  expect(failureRate({ succeeded: 99_999, failed: 1 })).toBe("<0.1%");
});
