import { isObject } from "../../../src/contract/message.ts";
import { fnv1a64 } from "../../../src/core/fnv.ts";
import type { Random } from "./random.ts";

const words = (text: string): string[] => text.split(" ");

export const ODD_TEXTS = [
  ...words("__proto__ constructor prototype toString hasOwnProperty valueOf toJSON then length __unversioned__"),
  ...words(". .. / a/b a.b a:b % %00 %2F + & = ? # \\ ' \" ` ';-- $1 $& ${X} ${ {} [] <b> * _ null true NaN -0 1e999"),
  ...words("\0 a\0b \0a \n \r\n \t \u001b[2J \u007f \u0085 \u00a0 \u2028 \u202e \ufeff \ufffd \uffff \ud800 \udc00x"),
  ...words("é e\u0301 İ ß ﬃ 😀 👩‍👩‍👧 \u{10ffff} ١٢٣ 0 -1 1.10 007 9007199254740993 8640000000000001 253402300800000"),
  ...words("0000-00-00T00:00:00Z 9999-12-31T23:59:60Z 2026-02-30T00:00:00+99:99 +275760-09-13T00:00:00.001Z"),
  "",
  " ",
];

const ODD_NUMBERS = [
  ...[0, -1, 1, 0.5, 1e-9, 5e-324, 99.999999, 100, 100.000001, 65_536, 2_592_000, 315_360_000, 1e9],
  ...[2 ** 31 - 1, 2 ** 31, -(2 ** 31), 2 ** 32, 8.64e15 + 1, 2 ** 53 - 1, 2 ** 53, 1 - 2 ** 53, 1e21, 1e308, -1e308],
];

/** JSON that no value serializes to. It travels as a marked string until the body is spelt. */
const RAW_JSON = ["1e999", "-1e999", "-0", "1".repeat(400), '{"a":1,"a":2}', '{"__proto__":{"dryRun":true}}'];
const MARK = "@raw";
const nested = (depth: number): string => "[".repeat(depth) + "]".repeat(depth);

export const spellJson = (value: unknown): string =>
  (JSON.stringify(value) ?? "").replace(/"@raw(\d{1,5})"/g, (_, at) => RAW_JSON[Number(at)] ?? nested(Number(at)));

const SYNTAX = [
  ...words(
    ": - , . ; % # & * ! | > ? @ \" ' [ ] { } \\ ~ = 0 9 e d h m s ms ago &a *a <<: !!binary !!set --- ... ${ :-",
  ),
  ...["  ", "\n", "\n  ", ": ", "- ", "? ", "%YAML 1.1\n"],
];

function longText(random: Random): string {
  const unit = random.pick(["x", "é", "😀", "\0", '"', " ", "9", "%", "\n"]);
  const bytes = random.chance(0.1) ? random.pick([32_768, 300_000]) : random.pick([63, 255, 480, 1000, 4096]);
  return unit.repeat(Math.floor(bytes / Buffer.byteLength(unit))) + random.pick(["", "!"]);
}

export const oddText = (random: Random): string => (random.chance(0.15) ? longText(random) : random.pick(ODD_TEXTS));

export function mutateText(random: Random, text: string): string {
  const at = random.below(text.length + 1);
  const end = at + random.below(8);
  const [before, span, after] = [text.slice(0, at), text.slice(at, end), text.slice(end)];
  return random.pick([
    () => before,
    () => before + after,
    () => before + span.toUpperCase() + after,
    () => before + oddText(random) + after,
    () => before + random.pick(SYNTAX) + span + after,
    () => before + (span || random.pick(SYNTAX)).repeat(random.pick([2, 3, 40, 3000])) + after,
    () => text.replace(/\d+/g, (digits) => (random.chance(0.3) ? String(random.pick(ODD_NUMBERS)) : digits)),
    () => text.replace(/\w+/g, (word) => (random.chance(0.1) ? random.pick(ODD_TEXTS) : word)),
  ])();
}

/** Edits what a page token or a saved plan holds and seals it again, so that the edit gets past the checksum. */
function forgeToken(random: Random, token: string): string | undefined {
  const [body = "", checksum] = token.split(".");
  try {
    const content: unknown = JSON.parse(decodeURIComponent(Buffer.from(body, "base64url").toString()));
    const forged = Buffer.from(encodeURIComponent(spellJson(mutateValue(random, content)))).toString("base64url");
    return checksum === undefined ? forged : `${forged}.${fnv1a64(forged)}`;
  } catch {
    return undefined;
  }
}

export function mutateString(random: Random, text: string): string {
  const forged = text.length > 12 && random.chance(0.7) ? forgeToken(random, text) : undefined;
  return forged ?? (random.chance(text.length > 20 ? 0.1 : 0.7) ? oddText(random) : mutateText(random, text));
}

function oddValue(random: Random): unknown {
  return random.pick<() => unknown>([
    () => oddText(random),
    () => random.pick(ODD_NUMBERS),
    () => random.pick<unknown>([null, true, false, [], {}, [null], [[]], { toString: 1 }, { length: 1e9 }]),
    () => MARK + random.pick([random.below(RAW_JSON.length), random.pick([28, 31, 33, 50_000])]),
    () => ({ [random.pick(ODD_TEXTS)]: oddValue(random) }),
  ])();
}

function mutateList(random: Random, items: unknown[]): unknown[] {
  if (items.length === 0 || items.length > 50) return [oddValue(random)];
  if (random.chance(0.15)) {
    const length = random.chance(0.05) ? random.pick([1001, 10_001]) : random.pick([0, 20, 101]);
    const isSmall = spellJson(items).length < 2000;
    return Array.from({ length: isSmall ? length : 2 }, (_, at) => {
      const item = random.pick(items);
      return typeof item === "string" ? item + at : item;
    });
  }
  const chosen = random.below(items.length);
  return items.map((item, at) => (at === chosen ? mutateValue(random, item) : item));
}

function mutateObject(random: Random, object: Record<string, unknown>): Record<string, unknown> {
  const entries = Object.entries(object);
  if (entries.length === 0 || random.chance(0.05)) return { ...object, [oddText(random)]: oddValue(random) };
  const [key, value] = random.pick(entries);
  if (random.chance(0.8)) return { ...object, [key]: mutateValue(random, value) };
  const others = Object.fromEntries(entries.filter(([name]) => name !== key));
  const snakeCase = key.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return random.pick([others, { ...others, [snakeCase]: value }, { ...others, [oddText(random)]: value }]);
}

/** A copy with one change somewhere inside. Most changes keep the type, so that they get past validation. */
export function mutateValue(random: Random, value: unknown): unknown {
  if (random.chance(typeof value === "object" ? 0.05 : 0.2)) return oddValue(random);
  if (Array.isArray(value)) return mutateList(random, value);
  if (isObject(value)) return mutateObject(random, value);
  if (typeof value === "string") return mutateString(random, value);
  if (typeof value === "boolean") return !value;
  return random.chance(0.2) ? String(random.pick(ODD_NUMBERS)) : random.pick(ODD_NUMBERS);
}

const BAD_BYTES = ["00", "ff", "c080", "eda080", "f4908080", "e282", "efbbbf", "fffe", "0d"];
export const BAD_ESCAPES = words("% %2 %zz %00 %ff %c0%80 %ed%a0%80 %E2%82 %u00e9 %25 %2F %2e%2e / // + & = ; ?");

/** The text in another encoding, or in a broken one. */
export function oddBytes(random: Random, text: string): Buffer {
  const bytes = random.pick([
    () => Buffer.from(text),
    () => Buffer.from(`\ufeff${text}`),
    () => Buffer.from(`\ufeff${text}`, "utf16le"),
    () => Buffer.from(`\ufeff${text}`, "utf16le").swap16(),
    () => Buffer.from(text, random.pick(["utf16le", "latin1"] as const)),
  ])();
  const at = random.below(bytes.length + 1);
  const spliced = [bytes.subarray(0, at), Buffer.from(random.pick(BAD_BYTES), "hex"), bytes.subarray(at)];
  return random.pick([bytes, bytes.subarray(0, at), Buffer.concat(spliced)]);
}
