import { z } from "zod";
import {
  MOST_OPTION_SECONDS,
  OPTION_KEYS,
  OPTION_SOURCES,
  type OptionsPatch,
  perOption,
  type ResolvedOptions,
  resolveOptions,
} from "../core/options.ts";
import { Refusal } from "../core/refusal.ts";
import { between, deploymentName, enumField, id } from "./fields.ts";
import { message, snakeCase } from "./message.ts";
import { BEHAVIOR } from "./spellings.ts";

export const OPTION_VALUES = perOption({
  flag: () => z.boolean({ error: "must be true or false" }).nullable().optional(),
  name: () => deploymentName.nullable().optional(),
  behavior: () => enumField(BEHAVIOR).nullable(),
  seconds: ({ least = 0 }) => between(least, MOST_OPTION_SECONDS).nullable().optional(),
});

const unset = z
  .array(z.preprocess((name) => OPTION_KEYS.find((key) => snakeCase(key) === name) ?? name, z.enum(OPTION_KEYS)))
  .meta({ description: "Options that go back to inheriting." })
  .optional();

/** `unset` is accepted beside `options` and inside it. */
export const OPTIONS_PATCH = { options: message({ ...OPTION_VALUES, unset }).optional(), unset };

/** An execution's `deletedWith` is another execution's id. */
export const EXECUTION_OPTIONS_PATCH = {
  options: message({ ...OPTION_VALUES, deletedWith: id.nullable().optional(), unset }).optional(),
  unset,
};

export function patchOf(input: z.infer<z.ZodObject<typeof OPTIONS_PATCH>>): OptionsPatch {
  const { unset: inner = [], ...set } = input.options ?? {};
  // Temporal's "unspecified" reads as undefined, which must not overwrite a value.
  for (const key of OPTION_KEYS) if (set[key] === undefined) delete set[key];
  const unset = [...inner, ...(input.unset ?? [])];
  const both = unset.find((key) => set[key] !== undefined);
  if (both) throw new Refusal("INVALID_ARGUMENT", `${both} is both set and unset. Do one or the other.`);
  return { set, unset };
}

export const WireOptions = z.record(
  z.enum(OPTION_KEYS),
  z.object({
    value: z.union([z.number(), z.string(), z.boolean()]).nullable(),
    from: z.enum(OPTION_SOURCES),
  }),
);

export const OptionsAnswer = z.object({ options: WireOptions });
export type OptionsAnswer = z.infer<typeof OptionsAnswer>;

export function spellOptions(options: ResolvedOptions): OptionsAnswer["options"] {
  // An answer that an earlier release stored with its request id lacks the options that came later.
  const all = { ...resolveOptions([]), ...options };
  const { value, from } = all.defaultBehavior;
  return { ...all, defaultBehavior: { value: value && BEHAVIOR.spell(value), from } };
}
