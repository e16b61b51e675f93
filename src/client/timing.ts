/** Resolves early, and does not reject, when the signal aborts. */
export function sleep(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", wake);
      resolve();
    };
    const timer = setTimeout(wake, ms);
    signal?.addEventListener("abort", wake);
  });
}

/** The wait after so many failures in a row. Half of it is random, so that a fleet does not return all at once. */
export const backoffMs = (failures: number, mostMs: number): number =>
  Math.min(mostMs, 100 * 2 ** failures) * (0.5 + Math.random() / 2);

/** Waits for `work`, but no longer than `ms`. */
export async function waitAtMost(ms: number, work?: Promise<unknown>): Promise<void> {
  const done = new AbortController();
  try {
    await Promise.race([work, sleep(ms, done.signal)]);
  } finally {
    done.abort();
  }
}
