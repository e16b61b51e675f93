import { execFileSync } from "node:child_process";

export interface ProcessInfo {
  pid: number;
  parent: number;
  residentKiB: number;
  command: string;
}

/** Zombies are left out: they have ended, and in a container nobody may collect them. */
export function runningProcesses(): ProcessInfo[] {
  return execFileSync("ps", ["-A", "-o", "pid=,ppid=,rss=,stat=,comm="], { encoding: "utf8" })
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/))
    .filter(([, , , state]) => !state?.startsWith("Z"))
    .map(([pid, parent, resident, , ...command]) => ({
      pid: Number(pid),
      parent: Number(parent),
      residentKiB: Number(resident),
      command: command.join(" "),
    }));
}

/** A process and all its descendants. */
export function processTree(root: number | undefined, all = runningProcesses()): ProcessInfo[] {
  const children = all.filter(({ parent }) => parent === root);
  return [...all.filter(({ pid }) => pid === root), ...children.flatMap(({ pid }) => processTree(pid, all))];
}

/** Those of `processes` that have yet to end. */
export const stillRunning = (processes: ProcessInfo[]): ProcessInfo[] =>
  runningProcesses().filter(({ pid }) => processes.some((known) => known.pid === pid));
