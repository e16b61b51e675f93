import { RamplineError } from "../client/index.ts";
import type { Outcomes } from "../core/stored/values.ts";

export const count = (value: number): string => value.toLocaleString("en-US");

/** Seven digits, because a percentage is kept as a 32-bit float. */
export const percent = (percentage: number): string => `${Number(percentage.toPrecision(7))}%`;

export const tasksIn = ({ succeeded, failed }: Outcomes): number => succeeded + failed;

export const failurePercentage = (outcomes: Outcomes): number | null =>
  tasksIn(outcomes) === 0 ? null : (100 * outcomes.failed) / tasksIn(outcomes);

export function failureRate(outcomes: Outcomes): string {
  const percentage = failurePercentage(outcomes);
  if (percentage === null) return "–";
  return percentage > 0 && percentage < 0.1 ? "<0.1%" : `${percentage.toFixed(1)}%`;
}

const UNITS = [
  ["d", 86_400, Number.POSITIVE_INFINITY],
  ["h", 3600, 24],
  ["m", 60, 60],
  ["s", 1, 60],
] as const;

export function span(seconds: number, mostUnits = 2): string {
  const parts = UNITS.map(([unit, size, wrap]) => ({ unit, amount: Math.floor(Math.max(0, seconds) / size) % wrap }));
  const first = parts.findIndex(({ amount }) => amount > 0);
  const shown = parts.slice(first, first + mostUnits).filter(({ amount }) => amount > 0);
  return shown.map(({ amount, unit }) => amount + unit).join(" ") || "0s";
}

export const secondsBetween = (earlier: string, later: string): number =>
  (Date.parse(later) - Date.parse(earlier)) / 1000;

/** WORKER_DEPLOYMENT_VERSION_STATUS_CURRENT becomes current. */
export const plainName = (name: string): string =>
  name
    .replace(/^[A-Z_]*(STATUS|TYPE)_/, "")
    .toLowerCase()
    .replaceAll("_", " ");

export const buildName = (buildId: string | null): string => buildId ?? "unversioned";

export const hasReason = (error: unknown, ...reasons: RamplineError["reason"][]): boolean =>
  error instanceof RamplineError && reasons.includes(error.reason);

/** The client's own advice is about environment variables, which a page does not have. */
export function tellError(error: unknown): string {
  if (hasReason(error, "UNREACHABLE", "TIMED_OUT")) return "The server does not answer.";
  if (hasReason(error, "UNAUTHENTICATED")) return "The server does not accept this token. It may have been revoked.";
  return error instanceof Error ? error.message : String(error);
}
