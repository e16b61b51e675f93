import { existsSync, readFileSync } from "node:fs";
import farmhash from "farmhash";
import fc from "fast-check";
import { expect, test } from "vitest";
import { bucketOf, bucketOfHash, canonicalPercentage, ramps } from "../../src/core/routing/bucket.ts";
import { fingerprint32 } from "../../src/core/routing/fingerprint.ts";

const SEEDED = { seed: 2, numRuns: 1000 };
const reference = (text) => farmhash.fingerprint32(Buffer.from(text, "utf8"));
const percentage = fc.double({ min: 0, max: 100, noNaN: true });

/** Texts of exactly `bytes` UTF-8 bytes, with characters of every width. */
const textOf = (bytes) =>
  fc.array(fc.constantFrom(..."aZ0\0\x7f\x80éÿ注\uffff😀"), { maxLength: bytes, size: "max" }).map((characters) => {
    let text = "";
    for (const character of characters) if (Buffer.byteLength(text + character) <= bytes) text += character;
    return text + "x".repeat(bytes - Buffer.byteLength(text));
  });

test.each([
  [0, 4],
  [5, 12],
  [13, 24],
  [25, 130],
])("the fingerprint agrees with farmhash from %i to %i bytes", (min, max) => {
  const text = fc.integer({ min, max }).chain(textOf);
  fc.assert(
    fc.property(text, (id) => fingerprint32(id) === reference(id)),
    SEEDED,
  );
});

test("the fingerprint agrees with farmhash on any Unicode, whatever was hashed before", () => {
  const long = "注".repeat(3000);
  expect(fingerprint32(long)).toBe(reference(long));
  fc.assert(
    fc.property(fc.string({ unit: "binary", maxLength: 40 }), (id) => fingerprint32(id) === reference(id)),
    SEEDED,
  );
});

test.each([
  ["a", 1016544589],
  ["é", 1973972843],
  ["order-1", 1545644054],
  ["注文-7", 4084653250],
  ["commande-é", 2054537642],
  ["😀", 1664697074],
  ["customer-0000000042", 653470685],
  ["123e4567-e89b-12d3-a456-426614174000", 3406021357],
])("the bucket of %s never changes", (id, hash) => {
  expect(bucketOf(id)).toBe((100 * hash) / 2 ** 32);
});

test("a salt is hashed in front of the id", () => {
  expect(bucketOf("order-1", "d:b")).toBe((100 * reference("d:border-1")) / 2 ** 32);
});

test("a prefix counts as the start of the text, whichever prefix came before", () => {
  const prefix = fc.constantFrom("", "d:b", "orders:v2", "orders:v3", "é:注", "\ud83d", "p".repeat(4090));
  const text = fc.oneof(fc.string({ maxLength: 40 }), textOf(30), fc.constant("\ude00"));
  fc.assert(
    fc.property(fc.array(fc.tuple(prefix, text)), (calls) =>
      calls.every(([start, id]) => fingerprint32(id, start) === reference(start + id)),
    ),
    SEEDED,
  );
});

test("raising a ramp moves nobody back", () => {
  fc.assert(
    fc.property(fc.string({ minLength: 1 }), percentage, percentage, (id, a, b) => {
      const bucket = bucketOf(id);
      const rising = [0, a, b, bucket, 100].sort((x, y) => x - y);
      const taken = rising.map((share) => ramps(bucket, canonicalPercentage(share)));
      expect(taken).toEqual(taken.toSorted());
      expect([taken[0], taken.at(-1)]).toEqual([false, true]);
    }),
    SEEDED,
  );
});

test("a percentage is shortened without changing its float32 value", () => {
  expect(canonicalPercentage(33.29999923706055)).toBe(33.3);
  fc.assert(
    fc.property(percentage, (share) => Math.fround(canonicalPercentage(share)) === Math.fround(share)),
    SEEDED,
  );
});

test.each([
  [0, [false, true, true, true]],
  [2 ** 31, [false, false, true, true]],
  [2 ** 31 + 1, [false, false, false, true]],
  [2 ** 32 - 1, [false, false, false, true]],
])("hash %i at 0, 0.01, 50 and 100 percent", (hash, expected) => {
  expect([0, 0.01, 50, 100].map((share) => ramps(bucketOfHash(hash), share))).toEqual(expected);
  expect(bucketOfHash(hash)).toBeLessThan(100);
});

const RECORDED = new URL("../../../shared/conformance/buckets.json", import.meta.url);

test.runIf(existsSync(RECORDED))("every recorded id lands where Temporal sent it", () => {
  const { percentages, vectors, edges } = JSON.parse(readFileSync(RECORDED, "utf8"));
  const lands = (id, share) => ramps(bucketOf(id), canonicalPercentage(share));
  expect(Math.min(vectors.length, edges.length)).toBeGreaterThan(0);
  for (const { id, fingerprint, ramping } of vectors) {
    expect([fingerprint32(id), percentages.map((share) => lands(id, share))], id).toEqual([fingerprint, ramping]);
  }
  for (const { id, percentage, ramping } of edges) expect(lands(id, percentage), `${id} ${percentage}`).toBe(ramping);
});
