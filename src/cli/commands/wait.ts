import { type Command, Option } from "commander";
import type { VersionAnswer } from "../../client/index.ts";
import { listSome, plural, quote } from "../../core/words.ts";
import { addCommand, type CommonFlags, connect, unlessMissing } from "../command.ts";
import { parseDuration } from "../duration.ts";
import { output } from "../terminal/output.ts";
import { each, parseBuild, parseCount, parseDeployment, parseQueue } from "../values.ts";
import { type CheckResult, waitFor } from "../waiting.ts";

interface TimeoutFlags extends CommonFlags {
  timeout: number;
}

interface ReadyFlags extends TimeoutFlags {
  pollers: number;
  queue?: string[];
}

export function waitCommand(program: Command): void {
  const examples = { ready: "wait ready orders v2", drained: "wait drained orders v1 --timeout 1h" };
  const wait = addCommand(program, "wait", "wait until a build is ready, or drained", Object.values(examples));
  const timeout = new Option("--timeout <duration>", "exit 5 after this long; 0 looks once");
  const add = (name: keyof typeof examples, description: string): Command =>
    addCommand(wait, name, description, [examples[name]])
      .argument("<deployment>", "the deployment's name", parseDeployment)
      .argument("<build>", "the build id", parseBuild)
      .addOption(timeout.argParser(parseDuration).default(parseDuration("5m"), "5m"));

  add("ready", "wait until a build has a live poller")
    .option("--pollers <count>", "wait for this many", parseCount, 1)
    .option("--queue <name>", "wait for one on this task queue too; may be repeated", each(parseQueue))
    .action(ready);
  add("drained", "wait until a build's workers are safe to stop").action(drained);
}

function readiness(version: VersionAnswer | undefined, flags: ReadyFlags): CheckResult<number> {
  if (!version) return { pending: "no worker of it has polled yet" };
  const { length } = version.pollers;
  if (length < flags.pollers) return { pending: `it has ${plural(length, "live poller")}, and needs ${flags.pollers}` };
  const unpolled = (flags.queue ?? []).filter((queue) => !version.pollers.some(({ taskQueue }) => taskQueue === queue));
  return unpolled.length > 0
    ? { pending: `it has no live poller on ${listSome(unpolled.map(quote))}` }
    : { done: length };
}

async function ready(deploymentName: string, buildId: string, flags: ReadyFlags): Promise<void> {
  const handle = connect(flags).getHandle(deploymentName);
  const which = `${quote(buildId)} of ${quote(deploymentName)}`;
  const pollers = await waitFor(`build ${which} to be ready`, flags.timeout, async (call) =>
    readiness(await unlessMissing(handle.describeVersion(buildId, call)), flags),
  );
  const message = `Build ${which} is ready, with ${plural(pollers, "live poller")}.`;
  await output.say({ deploymentName, buildId, ready: true, pollers }, message);
}

async function drained(deploymentName: string, buildId: string, flags: TimeoutFlags): Promise<void> {
  const handle = connect(flags).getHandle(deploymentName);
  const which = `${quote(buildId)} of ${quote(deploymentName)}`;
  let existed = false;
  const message = await waitFor<string>(`build ${which} to drain`, flags.timeout, async (call) => {
    // A build that is unknown from the start may be a typing error, and must not pass as drained.
    const lookUp = handle.describeVersion(buildId, call);
    const version = await (existed ? unlessMissing(lookUp) : lookUp);
    existed = true;
    if (!version) return { done: `Build ${which} has been deleted.` };
    if (version.safeToStop) return { done: [`Build ${which} is safe to stop.`, ...version.notes].join(" ") };
    const stranded = version.stranded > 0 ? [`it has ${plural(version.stranded, "stranded execution")}`] : [];
    return { pending: [...version.blockers, ...stranded].join("; ") };
  });
  await output.say({ deploymentName, buildId, safeToStop: true }, message);
}
