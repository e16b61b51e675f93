import { readFileSync } from "node:fs";

const LAUNCHER_CHECK_MS = 50;

/** Resolves on Ctrl-C or SIGTERM, or when the `npm start`, `npm run demo` or `npx` that runs this has died. */
export function stopRequested(): Promise<void> {
  return new Promise((resolve) => {
    // Not `once`: under npm, Ctrl-C arrives twice, and the second must not cut the clean-up short.
    for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => resolve());

    // Only those npm launchers are watched. Another parent may exit on purpose, to leave the server in the background.
    if (!["start", "demo", "npx"].includes(process.env.npm_lifecycle_event ?? "")) return;
    const launcher = launcherId();
    setInterval(() => launcherId() !== launcher && resolve(), LAUNCHER_CHECK_MS).unref();
  });
}

/** The parent's id, looking past the `sh -c` that stays between npm and its command on Debian. */
function launcherId(): number {
  try {
    const shellParent = /^\d+ \(sh\) \S (\d+)/.exec(readFileSync(`/proc/${process.ppid}/stat`, "utf8"))?.[1];
    return Number(shellParent ?? process.ppid);
  } catch {
    return process.ppid;
  }
}
