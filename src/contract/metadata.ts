import { z } from "zod";
import { LIMITS } from "../core/limits.ts";
import type { Metadata } from "../core/stored/deployment.ts";
import { text } from "./fields.ts";
import { checkDepth, pairs } from "./message.ts";
import { decodeText } from "./text.ts";

const JsonPayload = z.strictObject({
  metadata: z.strictObject({ encoding: z.literal(btoa("json/plain")) }),
  data: z.string(),
});

/** Temporal's SDKs wrap a value in a payload. Anything that only looks like one is kept as it came. */
function unwrapPayload(value: unknown): unknown {
  const payload = JsonPayload.safeParse(value);
  if (!payload.success) return value;
  try {
    const inner = JSON.parse(decodeText(Uint8Array.from(atob(payload.data.data), (byte) => byte.charCodeAt(0))));
    checkDepth(inner);
    return inner;
  } catch {
    return value;
  }
}

export const metadataKey = text(LIMITS.metadataBytes, "A metadata key.");

export const metadataEntries = pairs(
  metadataKey,
  z.unknown().transform((value) => JSON.stringify(unwrapPayload(value))),
  "Any JSON values, by key.",
);

export const WireMetadata = z.object({ entries: z.record(z.string(), z.unknown()).optional() });

export const spellMetadata = (metadata: Metadata): z.infer<typeof WireMetadata> =>
  metadata.length === 0 ? {} : { entries: Object.fromEntries(metadata.map(([key, json]) => [key, JSON.parse(json)])) };
