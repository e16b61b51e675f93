import { readDuration } from "../core/duration.ts";
import { refuse } from "./values.ts";

/** In milliseconds. A bare number is seconds. */
export const parseDuration = (text: string): number =>
  readDuration(text) ?? refuse("Give a duration such as 90s, 5m, 1h30m or 7d.");
