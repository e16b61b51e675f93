import { type Command, Option } from "commander";
import { type DeploymentHandle, RamplineError, type RolloutAnswer, UnavailableError } from "../../client/index.ts";
import { DEFAULT_GUARD } from "../../core/rollout/rollout.ts";
import { readSteps } from "../../core/rollout/steps-text.ts";
import type { RolloutStep } from "../../core/stored/rollout.ts";
import { quote } from "../../core/words.ts";
import { connect, unlessMissing } from "../command.ts";
import { parseDuration } from "../duration.ts";
import { addRoutingChange, type RoutingFlags, routingOptions, splitOf } from "../routing-change.ts";
import { doneOrWould, output } from "../terminal/output.ts";
import { numberMatching, parseBuild, parseDeployment, refuse } from "../values.ts";
import { followRollout, type WaitFlags, withWaitFlags } from "./follow.ts";
import { nameRollout, tellGuard, tellSteps } from "./words.ts";

interface StartFlags extends RoutingFlags, WaitFlags {
  steps: RolloutStep[];
  salt?: string;
  guard: boolean;
  falseAlarmRate?: number;
  minTasks?: number;
  stuckAfter?: number;
}

export const START_EXAMPLE = "rollout start orders v2 --steps 5:10m,25:1h --wait";

const parseSteps = (text: string): RolloutStep[] => readSteps(text, (problem) => refuse(`Steps ${problem}.`));

function parseRate(text: string): number {
  const rate = Number(text);
  return rate >= 1e-9 && rate <= 0.5 ? rate : refuse("Give a fraction from 1e-9 to 0.5, such as 0.01.");
}

const parseTasks = numberMatching(/^\d{1,9}$/, "Give a whole number of at most 9 digits.");

function parseStuck(text: string): number {
  const ms = parseDuration(text);
  return ms >= 1000 && ms <= parseDuration("30d") ? ms / 1000 : refuse("Give a duration from 1s to 30d.");
}

export function startCommand(group: Command): void {
  const { falseAlarmRate, minTasks, stuckSeconds } = DEFAULT_GUARD;
  const command = addRoutingChange(group, "start", "ramp to a build in timed steps, then make it current", [
    START_EXAMPLE,
  ])
    .argument("<deployment>", "the deployment's name", parseDeployment)
    .argument("<build>", "the build id", parseBuild)
    .requiredOption("--steps <steps>", "PERCENT:DURATION for each step, with commas between", parseSteps)
    .option("--salt <text>", "hashed before each id (default: DEPLOYMENT:BUILD)")
    .option(
      "--false-alarm-rate <rate>",
      `the risk of rolling back a good build (default: ${falseAlarmRate})`,
      parseRate,
    )
    .option("--min-tasks <count>", `outcomes of the build that a step needs (default: ${minTasks})`, parseTasks)
    .option("--stuck-after <duration>", `roll back a build silent this long (default: ${stuckSeconds}s)`, parseStuck)
    .addOption(
      new Option("--no-guard", "go by time alone, and never roll back").conflicts([
        "falseAlarmRate",
        "minTasks",
        "stuckAfter",
      ]),
    );
  withWaitFlags(command).action(start);
}

/** `undefined` if the build is current already. That is checked after a refusal, since a check before could race. */
async function send(handle: DeploymentHandle, build: string, flags: StartFlags): Promise<RolloutAnswer | undefined> {
  const { steps, salt, falseAlarmRate, minTasks, stuckAfter: stuckSeconds } = flags;
  const guard = flags.guard && { falseAlarmRate, minTasks, stuckSeconds };
  try {
    return await handle.rollout.start(build, { ...routingOptions(flags), steps, salt, guard });
  } catch (error) {
    if (!(error instanceof RamplineError) || error instanceof UnavailableError) throw error;
    const found = await unlessMissing(handle.describe());
    if (splitOf(found?.workerDeploymentInfo.routingConfig).current === build) return undefined;
    throw error;
  }
}

async function start(name: string, build: string, flags: StartFlags): Promise<void> {
  const { dryRun = false } = flags;
  const handle = connect(flags).getHandle(name);
  const answer = await send(handle, build, flags);
  if (!answer?.rollout) {
    const message = `Build ${quote(build)} of ${quote(name)} is current already. Nothing changed.`;
    return output.say({ rollout: null, changed: false, dryRun }, message);
  }
  const { rollout, changed } = answer;
  const which = nameRollout(name, build);
  const plan = `${tellSteps(rollout.steps)}. Guard: ${tellGuard(rollout.guard)}.`;
  const message = changed
    ? doneOrWould(dryRun, "Started", "start", `a ${which}: ${plan}`)
    : `The ${which} is under way already: ${plan}`;
  if (!flags.wait || dryRun) return output.say({ ...answer, dryRun }, message);
  output.progress(message);
  return followRollout(handle, name, rollout, flags.timeout);
}
