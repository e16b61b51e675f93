import { InvalidArgumentError } from "commander";
import { readDuration } from "../core/duration.ts";

/** In milliseconds. A bare number is seconds. */
export function parseDuration(text: string): number {
  const ms = readDuration(text);
  if (ms !== undefined) return ms;
  throw new InvalidArgumentError("Give a duration such as 90s, 5m, 1h30m or 7d.");
}
