import { shortName } from "../contract/spellings.ts";
import { spellDuration } from "../core/duration.ts";
import {
  BEHAVIORS,
  OPTION_KEYS,
  OPTIONS,
  type OptionKey,
  type Options,
  type OptionValues,
  perOption,
} from "../core/options.ts";
import { quote } from "../core/words.ts";
import { parseDuration } from "./duration.ts";
import { badUsage } from "./errors.ts";
import type { Column } from "./terminal/table.ts";
import { oneOf, parseAs, parseDeployment } from "./values.ts";

const PARSERS: { [Key in OptionKey]: (text: string) => OptionValues[Key] } = perOption({
  flag: () => (text: string) => oneOf(["true", "false"])(text) === "true",
  name: () => parseDeployment,
  behavior: () => oneOf(BEHAVIORS),
  seconds: () => (text: string) => parseDuration(text) / 1000,
});

export const parseOptionKey = oneOf(OPTION_KEYS);

function assign<Key extends OptionKey>(options: { [Each in Key]?: OptionValues[Each] | null }, key: Key, text: string) {
  options[key] = /^(null|none|never)$/i.test(text) ? null : parseAs(key, text, PARSERS[key]);
}

/** Reads KEY=VALUE pairs. */
export function parseOptions(pairs: readonly string[]): Options {
  const options: Options = {};
  for (const pair of pairs) {
    const at = pair.indexOf("=");
    if (at < 0) throw badUsage(`${quote(pair)} is not KEY=VALUE. Put the deployment and the build first.`);
    assign(options, parseAs("An option's name", pair.slice(0, at), parseOptionKey), pair.slice(at + 1));
  }
  return options;
}

export type OptionRow = [key: string, { value: string | number | boolean | null; from: string }];

export function spellOption([key, { value }]: OptionRow): string {
  const kind = Object.entries(OPTIONS).find(([name]) => name === key)?.[1].kind;
  if (value === null) return kind === "seconds" ? "never" : "none";
  if (typeof value === "number") return `${value} (${spellDuration(value * 1000)})`;
  return kind === "behavior" ? shortName(String(value)) : String(value);
}

export const OPTION_COLUMNS: Column<OptionRow>[] = [
  { title: "OPTION", cell: ([key]) => key },
  { title: "VALUE", cell: spellOption },
  { title: "FROM", cell: ([, { from }]) => from },
];
