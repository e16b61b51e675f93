export const UNVERSIONED = "(unversioned)";

/** `done` finishes "Deleted ...", and `todo` finishes "would ...". */
export const doneOrWould = (dryRun: boolean | undefined, done: string, todo: string, rest: string): string =>
  dryRun ? `Dry run: would ${todo} ${rest}` : `${done} ${rest}`;
