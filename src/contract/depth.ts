import { LIMITS } from "../core/limits.ts";
import { Refusal } from "../core/refusal.ts";

export function checkDepth(value: unknown, depth = 1): void {
  if (typeof value !== "object" || value === null) return;
  if (depth > LIMITS.jsonDepth) {
    throw new Refusal("MALFORMED_REQUEST", `The JSON is nested more than ${LIMITS.jsonDepth} levels deep. Flatten it.`);
  }
  for (const item of Array.isArray(value) ? value : Object.values(value)) {
    if (typeof item === "object") checkDepth(item, depth + 1);
  }
}
