import { expect, test } from "vitest";
import { failureRates, stackedShares } from "../../../src/dashboard/series.ts";

test("the chart stacks shares, and averages failures by count over a window", () => {
  const points = [
    [100, 0, 0],
    [90, 9, 1],
    [90, 21, 9],
    [0, 10, 0],
    [0, 0, 0],
    [0, 0, 0],
  ].map(([share, succeeded, failed], at) => ({
    time: new Date(at * 10_000).toISOString(),
    builds: [
      { buildId: "a", share, succeeded, failed },
      { buildId: "b", share: 100 - share, succeeded: 0, failed: 0 },
    ],
  }));
  expect(stackedShares(points, ["a", "b"])).toEqual([
    [100, 100, 100, 100, null, null],
    [null, 10, 10, 100, 100, 100],
  ]);
  expect(failureRates(points, "a", 20)).toEqual([null, 10, 25, 22.5, 0, null]);
});
