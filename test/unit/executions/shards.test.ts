import { expect, test } from "vitest";
import { isClear, matchesPin, totalPins } from "../../../src/core/executions/pins.ts";
import { shardOf, shardsOf } from "../../../src/core/executions/shards.ts";
import { fingerprint32 } from "../../../src/core/routing/fingerprint.ts";

test("an execution lives in the shard that its id's fingerprint names", () => {
  const ids = Array.from({ length: 200 }, (_, n) => `order-${n}`);
  expect(ids.map((id) => shardOf(id, 16))).toEqual(ids.map((id) => fingerprint32(id) % 16));
});

test("a namespace has no shards until it has a count", () => {
  expect(shardsOf("n", null)).toEqual([]);
  expect(shardsOf("n", 3).map(({ shard }) => shard)).toEqual([0, 1, 2]);
});

test.each([
  [{}, 7],
  [{ deploymentName: "d" }, 3],
  [{ buildId: "a" }, 5],
  [{ deploymentName: "d", buildId: "a:1" }, 2],
  [{ deploymentName: "other" }, 0],
])("the filter %j counts %i pins", (filter, total) => {
  const counts = [
    { pin: "d:a", open: 1 },
    { pin: "d:a:1", open: 2 },
    { pin: "e:a", open: 4 },
  ];
  expect(totalPins(counts.filter(({ pin }) => matchesPin(filter, pin)))).toBe(total);
});

test.each([
  ["there are no shards to ask", undefined, true],
  ["all said clear since its last change", { clear: true, changedBy: 7 }, true],
  ["all said clear before its last change", { clear: true, changedBy: 6 }, false],
  ["one said busy", { clear: false, changedBy: 7 }, false],
])("whether a version is clear of pins when %s", (_, clearance, clear) => {
  expect(isClear(clearance, { changedBy: 7 })).toBe(clear);
});
