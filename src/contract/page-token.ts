import type { z } from "zod";
import { Refusal } from "../core/refusal.ts";

export const spellPageToken = (position: unknown): string =>
  btoa(encodeURIComponent(JSON.stringify(position)))
    .replaceAll("+", "-")
    .replaceAll("/", "_")
    .replaceAll("=", "");

export function parsePageToken<Position>(token: string | undefined, schema: z.ZodType<Position>): Position | undefined {
  if (!token) return undefined;
  try {
    return schema.parse(JSON.parse(decodeURIComponent(atob(token.replaceAll("-", "+").replaceAll("_", "/")))));
  } catch {
    throw new Refusal(
      "INVALID_ARGUMENT",
      "nextPageToken is not one that this list gave out. Send it unchanged, or leave it out to start again.",
    );
  }
}
