import { vi } from "vitest";

/** Waits until `check` stops throwing. It gives up only so that a failure is reported as itself, not as a time-out. */
export const until = <T>(check: () => T | Promise<T>, interval = 100): Promise<T> =>
  vi.waitFor(check, { timeout: 90_000, interval });
