import type { Split } from "../core/routing/split.ts";
import { nameBuild } from "../core/words.ts";

export const UNVERSIONED = "(unversioned)";

/** Seven digits, because a percentage is kept as a 32-bit float. */
export const percent = (percentage: number): string => `${Number(percentage.toPrecision(7))}%`;

/** VERSIONING_BEHAVIOR_AUTO_UPGRADE becomes auto_upgrade. */
export const shortName = (name: string): string => name.replace(/^[A-Z_]*(STATUS|BEHAVIOR|TYPE)_/, "").toLowerCase();

export function tellSplit({ current, ramp }: Split): string {
  if (!ramp) return `all new work goes to ${nameBuild(current)}`;
  const rest = ramp.percentage < 100 ? `, and the rest to ${nameBuild(current)}` : "";
  return `${percent(ramp.percentage)} of new work goes to ${nameBuild(ramp.buildId)}${rest}`;
}

/** `done` finishes "Deleted ...", and `todo` finishes "would ...". */
export const doneOrWould = (dryRun: boolean | undefined, done: string, todo: string, rest: string): string =>
  dryRun ? `Dry run: would ${todo} ${rest}` : `${done} ${rest}`;
