import { setTimeout as sleep } from "node:timers/promises";
import { type CallOptions, UnavailableError } from "../client/index.ts";
import { roughly, spellDuration } from "../core/duration.ts";
import { REQUEST_TIMEOUT_MS } from "./command.ts";
import { CliError, ExitCode } from "./errors.ts";
import { output } from "./terminal/output.ts";
import { canRedraw, drawBar, eraseBar } from "./terminal/progress-bar.ts";

interface Pending {
  pending: string;
  /** What changes too often to be worth a new line of a log. */
  detail?: string;
  /** From 0 to 1. With it, a terminal gets a bar in place of lines. */
  fraction?: number;
}

/** The result, or what stands in its way. */
export type Look<Result> = { done: Result } | Pending;

const LONGEST_PAUSE_MS = 1000;
const REMINDER_MS = 30_000;

/**
 * Looks until it is done, with progress on standard error. `goal` finishes "Waiting for ...".
 * A server that has answered once may restart. One that never has is likely a wrong address, so that fails at once.
 */
export async function waitFor<Result>(
  goal: string,
  timeoutMs: number,
  look: (call: CallOptions) => Promise<Look<Result>>,
): Promise<Result> {
  const start = performance.now();
  const elapsed = (): number => performance.now() - start;
  let told = { pending: "", at: 0 };

  async function lookAgain(): Promise<Look<Result>> {
    const leftMs = Math.max(LONGEST_PAUSE_MS, Math.ceil(timeoutMs - elapsed()));
    try {
      return await look({ retries: 0, timeoutMs: Math.min(REQUEST_TIMEOUT_MS, leftMs) });
    } catch (error) {
      if (error instanceof UnavailableError) return { pending: "the server is not answering" };
      throw error;
    }
  }

  let bar: number | undefined;

  function tell({ pending, fraction = bar }: Pending, text: string): void {
    if (fraction !== undefined && canRedraw(process.stderr)) {
      bar = fraction;
      drawBar(process.stderr, fraction, text);
    } else if (pending !== told.pending || elapsed() - told.at >= REMINDER_MS) {
      told = { pending, at: elapsed() };
      output.progress(`[${roughly(told.at)}] Waiting for ${goal}: ${text}.`);
    }
  }

  try {
    let seen = await look({});
    for (let looks = 1; "pending" in seen; looks++) {
      const text = seen.detail ? `${seen.pending}, ${seen.detail}` : seen.pending;
      if (elapsed() >= timeoutMs) {
        throw new CliError(
          ExitCode.timedOut,
          `Gave up after ${spellDuration(timeoutMs)} of waiting for ${goal}: ${text}. A longer --timeout waits on.`,
        );
      }
      tell(seen, text);
      await sleep(Math.max(0, Math.min(100 * looks, LONGEST_PAUSE_MS, timeoutMs - elapsed())));
      seen = await lookAgain();
    }
    return seen.done;
  } finally {
    if (bar !== undefined) eraseBar(process.stderr);
  }
}
