import { z } from "zod";
import { LIMITS } from "../core/limits.ts";
import { Refusal } from "../core/refusal.ts";

export const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);

export const isObject = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

function faultOf(issue: z.core.$ZodRawIssue): string {
  if (issue.code === "invalid_value") return `must be one of ${issue.values.join(", ")}`;
  if (issue.code !== "invalid_type") return "is not valid; see /openapi.json";
  if (issue.input === undefined) return "is required";
  return `must be ${/^[aeiou]/.test(issue.expected) ? "an" : "a"} ${issue.expected}`;
}

/** Options for `safeParse` that word each issue so that it can follow the name of its field. */
export const IN_OUR_WORDS = { error: faultOf };

/**
 * An object as Temporal's JSON has it: a field may be spelt in snake_case, and `null` means absent
 * unless the field gives it a meaning. Any other field is refused.
 */
export function message<Shape extends Record<string, z.ZodType>>(shape: Shape) {
  const names = Object.keys(shape);
  const spellings = new Map(names.flatMap((name) => [[name, name] as const, [snakeCase(name), name] as const]));
  const nullable = new Set(names.filter((name) => shape[name]?.safeParse(null).success));
  return z.preprocess((value, context) => {
    if (!isObject(value)) return value;
    const fields: Record<string, unknown> = {};
    for (const key of Object.keys(value)) {
      const name = spellings.get(key);
      if (name === undefined) {
        const known = `the fields here are ${names.join(", ")}`;
        context.addIssue({
          code: "custom",
          path: [key],
          params: { reason: "UNKNOWN_FIELD" },
          message: `is not a known field; ${known}`,
        });
      } else if (name !== key && Object.hasOwn(value, name)) {
        context.addIssue({ code: "custom", path: [key], message: `is also given as ${name}; send one spelling` });
      } else if (value[key] !== null || nullable.has(name)) {
        fields[name] = value[key];
      }
    }
    return fields;
  }, z.strictObject(shape));
}

export function inputSchemaOf(schema: z.ZodType): z.core.JSONSchema.BaseSchema {
  const { $schema: _, ...rest } = z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });
  return rest;
}

/** An object whose keys are the user's own. It becomes a list of pairs, so that a key such as `__proto__` is only text. */
export function pairs<Key, Value>(key: z.ZodType<Key>, value: z.ZodType<Value>, description: string) {
  return z
    .unknown()
    .refine(isObject, "must be an object")
    .transform((object, context) =>
      Object.entries(object ?? {}).flatMap(([name, item]): [Key, Value][] => {
        const [parsedKey, parsedValue] = [key.safeParse(name, IN_OUR_WORDS), value.safeParse(item, IN_OUR_WORDS)];
        if (parsedKey.success && parsedValue.success) return [[parsedKey.data, parsedValue.data]];
        const [issue] = (parsedKey.error ?? parsedValue.error)?.issues ?? [];
        if (issue) context.addIssue({ ...issue, path: [name, ...issue.path] });
        return [];
      }),
    )
    .meta({ type: "object", description, additionalProperties: inputSchemaOf(value) });
}

export function checkDepth(value: unknown, depth = 1): void {
  if (typeof value !== "object" || value === null) return;
  if (depth > LIMITS.jsonDepth) {
    throw new Refusal("MALFORMED_REQUEST", `The JSON is nested more than ${LIMITS.jsonDepth} levels deep. Flatten it.`);
  }
  for (const item of Array.isArray(value) ? value : Object.values(value)) {
    if (typeof item === "object") checkDepth(item, depth + 1);
  }
}
