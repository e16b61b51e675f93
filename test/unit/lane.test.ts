import fc from "fast-check";
import { expect, test } from "vitest";
import { fnv1a64 } from "../../src/core/fnv.ts";
import { laneOf } from "../../src/core/routing/lane.ts";

const SEEDED = { seed: 2, numRuns: 1000 };
const LEGAL = /^(?=.{1,63}$)[a-z][a-z0-9]*(-[a-z0-9]+)+$/;

const lane = ([namespace, name, type, deploymentName, buildId]) =>
  laneOf(namespace, { name, type }, { deploymentName, buildId });

/** The same function by other means: words in place of replacements, and 32-bit halves in place of BigInt. */
function independentLane(parts) {
  let [high, low] = [0xcbf29ce4, 0x84222325];
  for (const byte of Buffer.from(parts.map((part) => `${Buffer.byteLength(part)}:${part}`).join(""))) {
    low = (low ^ byte) >>> 0;
    high = (high * 0x1b3 + low * 0x100 + Math.floor((low * 0x1b3) / 2 ** 32)) % 2 ** 32;
    low = (low * 0x1b3) % 2 ** 32;
  }
  const wordsOf = (text, length) =>
    (text.match(/[A-Za-z0-9]+/g) ?? []).join(" ").slice(0, length).toLowerCase().split(" ").filter(Boolean);
  const words = [...wordsOf(parts[1], 22), ...wordsOf(parts[4], 21)];
  const hash = [high, low].map((half) => half.toString(16).padStart(8, "0")).join("");
  return [...(words[0] >= "a" ? [] : ["q"]), ...words, hash].join("-");
}

const VECTORS = [
  ["orders-fix-ab-1-3850742f51e3cef1", ["prod", "orders", "workflow", "shop", "Fix/AB-1"]],
  ["orders-fix-ab-1-0cb2d4b5f45cd5db", ["prod", "orders", "workflow", "shop", "fix-ab-1"]],
  ["orders-1-2-3-b7-6d2edbd849492966", ["prod", "orders", "workflow", "shop", "1.2.3+b7"]],
  [
    "orders-sha256-0123456789abcd-0773617eb5dc566f",
    ["prod", "orders", "workflow", "shop", "sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"],
  ],
  ["orders-fix-ab-1-d6f8ec1702a3d85f", ["prod", "orders", "activity", "shop", "fix-ab-1"]],
  ["q-77e762cad506ec12", ["prod", "注文", "workflow", "shop", "😀"]],
  ["q-2024-invoices-second-r-v1-e312343c597fc824", ["prod", "2024 invoices, second reminders", "nexus", "shop", "v1"]],
];

const name = fc.oneof(
  fc.string({ minLength: 1, maxLength: 80, size: "max" }),
  fc.string({ unit: "binary", minLength: 1 }),
  fc.string({ unit: fc.constantFrom(..."aZ9-_İK"), minLength: 1, maxLength: 60, size: "max" }),
);
const anyParts = fc.tuple(name, name, fc.constantFrom("workflow", "activity", "nexus"), name, name);

test("the hash gives FNV-1a's published values", () => {
  expect(["", "a", "foobar"].map(fnv1a64)).toEqual(["cbf29ce484222325", "af63dc4c8601ec8c", "85944171f73967e8"]);
});

test.each(VECTORS)("lane %s never changes", (expected, parts) => {
  expect([lane(parts), independentLane(parts)]).toEqual([expected, expected]);
  expect(expected).toMatch(LEGAL);
});

test("the unversioned lane is the queue's own name", () => {
  expect(laneOf("prod", { name: "My Queue:é", type: "activity" }, null)).toBe("My Queue:é");
});

test("every lane is legal, and an independent implementation agrees", () => {
  fc.assert(
    fc.property(anyParts, (parts) => {
      expect(lane(parts)).toMatch(LEGAL);
      expect(lane(parts)).toBe(independentLane(parts));
    }),
    SEEDED,
  );
});

test("a change to any part gives another lane, though the slug stays", () => {
  fc.assert(
    fc.property(anyParts, (parts) => {
      const changed = parts.map((part, at) => parts.with(at, `${part}/`));
      expect(new Set([parts, ...changed].map(lane)).size).toBe(6);
    }),
    SEEDED,
  );
});

test("text that moves from one part to the next gives another lane", () => {
  expect(lane(["n/", "q", "workflow", "d", "b"])).not.toBe(lane(["n", "/q", "workflow", "d", "b"]));
  expect(lane(["n", "q", "workflow", "d/", "b"])).not.toBe(lane(["n", "q", "workflow", "d", "/b"]));
});
