import fc from "fast-check";
import { expect, test } from "vitest";
import { parseDuration } from "../../src/cli/duration.ts";
import { idsIn } from "../../src/cli/id-file.ts";
import { table } from "../../src/cli/terminal/table.ts";
import { shown } from "../../src/cli/terminal/text.ts";
import { parsePercentage } from "../../src/cli/values.ts";
import { spellDuration } from "../../src/core/duration.ts";

const SEEDED = { seed: 4, numRuns: 300 };

async function read(bytes, size = 65_536) {
  const chunks = [];
  for (let at = 0; at < bytes.length; at += size) chunks.push(bytes.subarray(at, at + size));
  const ids = [];
  for await (const some of idsIn(chunks, "the file")) ids.push(...some);
  return ids;
}

const ENCODERS = [
  (text) => Buffer.from(text),
  (text) => Buffer.from(`\ufeff${text}`),
  (text) => Buffer.from(`\ufeff${text}`, "utf16le"),
  (text) => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
];

test("ids come back whole under any encoding, line ending and chunk size", async () => {
  const unit = fc.constantFrom("a", " ", "\t", "é", "\u0a0d", "\u010a", "😀", "\ufffd");
  const id = fc.string({ unit }).filter((text) => text.trim() !== "");
  const ending = fc.constantFrom("\n", "\r\n", "\r", "\n\n", "\r\n \r\n");
  await fc.assert(
    fc.asyncProperty(
      fc.array(id),
      ending,
      fc.constantFrom(...ENCODERS),
      fc.integer({ min: 1, max: 9 }),
      async (ids, end, encode, size) => {
        expect(await read(encode(ids.join(end)), size)).toEqual(ids);
      },
    ),
    SEEDED,
  );
});

test.each([
  [Buffer.from("a\r\n\r\ncaf\xe9\r\n", "latin1"), "Line 3 of the file is not UTF-8"],
  [Buffer.from("\ufeffa\n\ud800\n", "utf16le"), "Line 2 of the file is not UTF-16LE"],
  [Buffer.concat([Buffer.from("a\nid-\ufffd\nc\r"), Buffer.from([0xe9, 10])]), "Line 4 of the file is not UTF-8"],
  [Buffer.from("a\ncafé\n", "utf16le"), "Line 1 of the file holds a NUL"],
  [Buffer.from("a\nb\xc3", "latin1"), "Line 2 of the file is not UTF-8"],
  [Buffer.from("a\n", "utf16le"), "Line 1 of the file holds a NUL"],
  [Buffer.from(`a\n${"x".repeat(9000)}`), "Line 2 of the file is longer"],
])("a bad line is named by its number (%#)", async (bytes, message) => {
  for (const size of [1, 65_536]) await expect(read(bytes, size)).rejects.toThrow(message);
});

test("durations are read exactly, or refused", () => {
  fc.assert(
    fc.property(fc.nat(), (ms) => parseDuration(spellDuration(ms)) === ms),
    SEEDED,
  );
  expect(["90", "1.5m", "1M30S"].map(parseDuration)).toEqual([90_000, 90_000, 90_000]);
  for (const text of ["", "m", "-1s", "1m30", "5 apples", "1.2.3", "1e3"])
    expect(() => parseDuration(text)).toThrow("90s");
});

test("percentages are read exactly, or refused", () => {
  expect(["10", "10%", "0.5", ".5 %", "100"].map(parsePercentage)).toEqual([10, 10, 0.5, 0.5, 100]);
  for (const text of ["", "%", "-1", "100.1", "0x10", "1e1", "0,5"])
    expect(() => parsePercentage(text)).toThrow("0 to 100");
});

test("shown text holds no control character, and loses nothing", () => {
  fc.assert(
    fc.property(fc.string({ unit: fc.constantFrom(...'a "\\\n\r\x1b\x7f\x9b\u2028') }), (text) => {
      const printed = shown(text);
      expect(printed).not.toMatch(/[\p{Cc}\u2028]/u);
      expect(printed.startsWith('"') ? JSON.parse(printed) : printed).toBe(text);
    }),
    SEEDED,
  );
});

test("a table allows for wide characters", () => {
  const columns = [
    { title: "ID", cell: (row) => row },
    { title: "N", cell: () => 1 },
  ];
  expect(table(columns, ["注文", "abc"]).slice(1)).toEqual(["注文  1", "abc   1"]);
});
