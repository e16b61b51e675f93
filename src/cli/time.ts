import { InvalidArgumentError } from "commander";
import { parseDuration } from "./duration.ts";

const ADVICE = 'Give a time with its zone, such as 2026-01-31T03:00:00Z, or how long ago, such as "10m ago" or 1h30m.';

/** Turns "10m ago" and the like into an ISO time. A date or a timestamp is passed on for the server to check. */
export function parseTime(text: string): string {
  // Runs of spaces are collapsed first, so that the patterns below cannot take quadratic time on them.
  const spelled = text.trim().toLowerCase().replace(/\s+/g, " ");
  if (/^(\d{4}-\d\d-\d\d.*|\d{12,})$/.test(spelled)) return text.trim().replace(/^(.{10}) /, "$1T");
  const span = spelled
    .replace(/ ?ago$/, "")
    .replace(/(day|hour|minute|min|second|sec)s?/g, (unit) => unit.charAt(0))
    .replace(/(?<=\D) | (?=\D)/g, "");
  try {
    // A unit is required: a bare number could be seconds ago, seconds since 1970 or a year.
    if (/[a-z]$/.test(span)) return new Date(Date.now() - parseDuration(span)).toISOString();
  } catch {
    // Reported below.
  }
  throw new InvalidArgumentError(ADVICE);
}
