import { ChildProcess, spawn } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { basename } from "node:path";

/**
 * Runs `start`, and has each workerd that it spawns killed when this process dies, even by `kill -9`. Miniflare does
 * not expose its child, so that is found through a diagnostics channel. Returns `start`'s result and the last workerd.
 */
export async function superviseWorkerd<T>(start: () => Promise<T>): Promise<[T, ChildProcess | undefined]> {
  let workerd: ChildProcess | undefined;
  const onChild = (message: unknown) => {
    const child = message instanceof Object && "process" in message ? message.process : undefined;
    if (!(child instanceof ChildProcess)) return;
    child.once("spawn", () => {
      if (!basename(child.spawnfile).startsWith("workerd")) return;
      workerd = child;
      killWhenOrphaned(child);
    });
  };
  subscribe("child_process", onChild);
  try {
    return [await start(), workerd];
  } finally {
    unsubscribe("child_process", onChild);
  }
}

function killWhenOrphaned(child: ChildProcess): void {
  // Windows ends a process's children with it.
  if (process.platform === "win32") return;
  // However this process dies, the shell's standard input closes. Its `read` then fails, and it kills workerd.
  const watchdog = spawn("/bin/sh", ["-c", 'read line || kill -9 "$1"', "rampline-watchdog", String(child.pid)], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  child.once("exit", () => watchdog.kill());
}
