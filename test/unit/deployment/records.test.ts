import { expect, test } from "vitest";
import { checkRecord, isFleetRecord, isShardRecord, isTableRecord } from "../../../src/core/stored/backup.ts";
import { play } from "../support/deployment-scenario.ts";

const { state, fleet } = play("poll a b \n current a \n start-rollout b 10:1m").deployment("d");
const { versions, retiredLanes: _, ...head } = state;
const [poller] = fleet.pollers.values();

const ROWS = {
  deployment: { ...head, namespace: "n", stamp: "s", currentOrder: 4, rampOrder: 5, latestBuildId: "b", queues: [] },
  version: { ...versions.get("a"), namespace: "n", deployment: "d", metadata: [["k", "1"]] },
  webhook: {
    id: "w",
    url: "https://receiver.invalid/hook",
    namespace: null,
    events: ["version.drained"],
    note: "",
    createdAt: 0,
    secret: "whsec_AAAA",
    afterSequence: 0,
    deletedAt: null,
  },
  poller: { namespace: "n", deploymentName: "d", poller },
  shard: { namespace: "n", shard: 3, lastWatch: 1 },
};
const recordOf = (kind, fields) => ({ kind, row: { ...ROWS[kind], ...fields } });

test("a valid record passes, and belongs to one store", () => {
  const stores = Object.keys(ROWS).map((kind) => {
    const record = recordOf(kind);
    checkRecord(record, "Line 2");
    return [isTableRecord, isFleetRecord, isShardRecord].filter((belongs) => belongs(record));
  });
  expect(stores).toEqual([[isTableRecord], [isTableRecord], [isTableRecord], [isFleetRecord], [isShardRecord]]);
});

test.each([
  ["it needs a kind and a row", null],
  ["is unknown", { kind: "constructor", row: {} }],
  ["names a change that comes after its lastChange", recordOf("deployment", { lastChange: 1 })],
  ["deployment.name: holds", recordOf("deployment", { name: "a.b" })],
  [
    "is past its last step",
    recordOf("deployment", { rollout: { ...head.rollout, marks: Array(2).fill(head.rollout.marks[0]) } }),
  ],
  ["must be JSON text", recordOf("version", { metadata: [["k", "{"]] })],
  ["version.options", recordOf("version", { options: { colour: 1 } })],
  ["needs a URL and a secret", recordOf("webhook", { url: "ftp://receiver.invalid" })],
  ["shard.shard", recordOf("shard", { shard: 64 })],
])("a bad record is refused with its place: %s", (words, record) => {
  expect(() => checkRecord(record, "Line 2")).toThrow(new RegExp(`^Line 2 is not a valid record \\(.*${words}`));
});
