import { type Command, Option } from "commander";
import type { CallOptions, DeploymentHandle, WireRollout } from "../../client/index.ts";
import { isActive } from "../../core/rollout/rollout.ts";
import type { RolloutStep } from "../../core/stored/rollout.ts";
import { unlessMissing } from "../command.ts";
import { parseDuration } from "../duration.ts";
import { CliError, ExitCode } from "../errors.ts";
import { output } from "../terminal/output.ts";
import { type CheckResult, waitFor } from "../waiting.ts";
import { nameRollout, STATE_WORDS, tellNeeds, tellStep } from "./words.ts";

export interface WaitFlags {
  wait?: true;
  timeout?: number;
}

export const withWaitFlags = (command: Command): Command =>
  command
    .option("--wait", "wait for its end: exit 0 if promoted, and 6 if not")
    .addOption(
      new Option("--timeout <duration>", "wait, and exit 5 after this long (default: the steps' time left, plus 1h)")
        .argParser(parseDuration)
        .implies({ wait: true }),
    );

/** Added to the default time-out, since a step may outlast its hold while it waits for enough outcomes. */
const SPARE_MS = 3_600_000;

const secondsOf = (steps: readonly RolloutStep[]): number => steps.reduce((sum, step) => sum + step.holdSeconds, 0);

const secondsLeft = ({ steps, step, stepSecondsLeft }: WireRollout): number =>
  stepSecondsLeft + secondsOf(steps.slice(step + 1));

function progress(rollout: WireRollout): CheckResult<never> {
  const { steps, step, state, stepSecondsLeft, evidence } = rollout;
  const hold = steps[step]?.holdSeconds ?? 0;
  const { failed, succeeded } = evidence.canary;
  return {
    pending: `${state === "PAUSED" ? "paused in " : ""}${tellStep(rollout)}`,
    detail: [`${failed} of ${failed + succeeded} failed`, ...tellNeeds(rollout)].join(", "),
    fraction: (step + (hold > 0 ? 1 - stepSecondsLeft / hold : 0)) / steps.length,
  };
}

/** The server describes only its latest rollout. How an earlier one ended is in history. */
async function findEnding(handle: DeploymentHandle, seen: WireRollout, call: CallOptions): Promise<WireRollout | null> {
  for await (const { number, time, rollout, evidence = seen.evidence } of handle.history(call)) {
    if (number < seen.id) break;
    if (rollout?.id !== seen.id || isActive(rollout)) continue;
    const idle = { stepSecondsLeft: 0, stepTasks: 0, waitingFor: undefined };
    return { ...seen, ...idle, state: rollout.state, endTime: time, evidence };
  }
  return null;
}

/** Waits for the rollout `first` to end, even if a later one replaces it. Any end but promotion exits with 6. */
export async function followRollout(
  handle: DeploymentHandle,
  name: string,
  first: WireRollout,
  timeoutMs = Math.ceil(secondsLeft(first)) * 1000 + SPARE_MS,
): Promise<void> {
  const which = nameRollout(name, first.buildId);
  let followed = first;

  async function read(call: CallOptions): Promise<WireRollout | null> {
    const latest = await handle.rollout.describe(call);
    return latest?.id === followed.id ? latest : findEnding(handle, followed, call);
  }

  let checks = 0;
  const rollout = await waitFor<WireRollout>(`the ${which}`, timeoutMs, async (call) => {
    // The first check reuses `first`, since `waitFor` would give up on an outage during that check.
    const found = checks++ === 0 ? first : await unlessMissing(read(call));
    if (!found) throw new CliError(ExitCode.rolledBack, `The ${which} is gone: its deployment was deleted.`);
    followed = found;
    return isActive(followed) ? progress(followed) : { done: followed };
  });
  const message = `The ${which} ${STATE_WORDS[rollout.state]}. ${rollout.evidence.message}`;
  if (rollout.state !== "COMPLETED") throw new CliError(ExitCode.rolledBack, message, { rollout });
  await output.say({ rollout, changed: isActive(first), dryRun: false }, message);
}
