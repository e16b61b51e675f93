import type { Command } from "commander";
import type { ExecutionSummary } from "../../client/index.ts";
import { shortName } from "../../contract/spellings.ts";
import { listSome, plural, quote } from "../../core/words.ts";
import { addChange, addCommand, type ChangeFlags, type CommonFlags, connect, unlessMissing } from "../command.ts";
import { badUsage, CliError, ExitCode } from "../errors.ts";
import { OPTION_COLUMNS } from "../option-values.ts";
import { doneOrWould, inPages, output, UNVERSIONED_LABEL } from "../terminal/output.ts";
import { type Column, fields, table } from "../terminal/table.ts";
import { each, parseBuild, parseCount, parseDeployment, parseId } from "../values.ts";

export function executionsCommand(program: Command): void {
  const examples = ["executions list orders v1", "executions move orders v1 v2 --dry-run"];
  const group = addCommand(program, "executions", "list, describe, move and close executions", examples);
  addCommand(group, "list", "list open pinned executions, oldest first", ["executions list orders v1 --limit 20"])
    .argument("[deployment]", "only those pinned to this deployment", parseDeployment)
    .argument("[build]", "only those pinned to this build", parseBuild)
    .option("--limit <count>", "stop after this many", parseCount)
    .action(list);
  addCommand(group, "describe", "show one execution", ["executions describe order-17"])
    .argument("<id>", "the execution's id", parseId)
    .action(describe);
  addChange(group, "move", "pin all of one build's executions to another build", ["executions move orders v1 v2"])
    .argument("<deployment>", "the deployment's name", parseDeployment)
    .argument("<from>", "the build that they are pinned to", parseBuild)
    .argument("<to>", "the build to pin them to", parseBuild)
    .action(move);
  addChange(group, "close", "close executions, so that their build can drain", ["executions close order-17 order-18"])
    .argument("<id...>", "the executions' ids", each(parseId))
    .action(close);
}

const COLUMNS: Column<ExecutionSummary>[] = [
  { title: "ID", cell: (one) => one.executionId },
  { title: "QUEUE", cell: (one) => one.taskQueue },
  { title: "DEPLOYMENT", cell: (one) => one.deploymentVersion?.deploymentName ?? "-" },
  { title: "BUILD", cell: (one) => one.deploymentVersion?.buildId ?? UNVERSIONED_LABEL },
  { title: "STARTED", cell: (one) => one.startTime },
];

function list(
  deploymentName: string | undefined,
  buildId: string | undefined,
  flags: CommonFlags & { limit?: number },
): Promise<void> {
  const { executions } = connect(flags);
  const pages = inPages((pageSize) => executions.list({ deploymentName, buildId, pageSize }), flags.limit);
  return output.list("executions", pages, COLUMNS, "No open pinned execution was found.");
}

async function describe(id: string, flags: CommonFlags): Promise<void> {
  const execution = await connect(flags).executions.describe(id);
  const { deploymentVersion, behavior, versioningInfo } = execution;
  const lines = fields({
    Execution: execution.executionId,
    Status: execution.status.toLowerCase(),
    Queue: execution.taskQueue,
    Deployment: deploymentVersion?.deploymentName,
    Build: deploymentVersion?.buildId ?? UNVERSIONED_LABEL,
    Behavior: behavior ? shortName(behavior) : "none",
    Override: versioningInfo?.versioningOverride && "yes (--json shows it)",
    "Moving to": versioningInfo?.versionTransition?.version,
    Epoch: execution.epoch,
    Parent: execution.parentId,
    Started: execution.startTime,
    Closed: execution.closeTime,
  });
  await output.result(execution, [...lines, "", ...table(OPTION_COLUMNS, Object.entries(execution.options))]);
}

async function move(deploymentName: string, from: string, to: string, flags: ChangeFlags): Promise<void> {
  if (from === to) throw badUsage(`Both builds are ${quote(from)}. Name another to move them to.`);
  const { dryRun = false, note } = flags;
  const client = connect(flags);
  const { pollers } = await client.getHandle(deploymentName).describeVersion(to);
  if (pollers.length === 0)
    output.progress(`warning: Build ${quote(to)} has no live poller, so they will be stranded.`);
  const source = { deploymentName, buildId: from };
  const target = { deploymentName, buildId: to };
  let moved = 0;
  for (;;) {
    const batch = await client.executions.move(source, target, { dryRun, note });
    moved += batch.moved + (dryRun ? batch.remaining : 0);
    if (dryRun || batch.remaining === 0) break;
    const progress = `Moved ${moved}, with ${batch.remaining} to go.`;
    if (batch.moved === 0) throw new CliError(ExitCode.unexpected, `${progress} The last batch moved none. Try again.`);
    output.progress(progress);
  }
  const what = `${plural(moved, "execution")} of ${quote(deploymentName)} from build ${quote(from)} to ${quote(to)}.`;
  const none = `No open execution is pinned to build ${quote(from)} of ${quote(deploymentName)}. Nothing changed.`;
  await output.say(
    { moved, changed: moved > 0, dryRun },
    moved > 0 ? doneOrWould(dryRun, "Moved", "move", what) : none,
  );
}

async function close(ids: string[], flags: ChangeFlags): Promise<void> {
  const { dryRun = false, note } = flags;
  const { executions } = connect(flags);
  const result: Record<"closed" | "alreadyClosed" | "unknown", string[]> = {
    closed: [],
    alreadyClosed: [],
    unknown: [],
  };
  for (const id of new Set(ids)) {
    const found = await unlessMissing(executions.describe(id));
    if (found?.status === "OPEN" && !dryRun) await executions.close(id, { note });
    result[!found ? "unknown" : found.status === "OPEN" ? "closed" : "alreadyClosed"].push(id);
  }
  const { closed, alreadyClosed, unknown } = result;
  const named = (some: string[]): string => `${listSome(some.map(quote))}.`;
  const sentences = [
    closed.length > 0 ? doneOrWould(dryRun, "Closed", "close", named(closed)) : "Nothing changed.",
    ...(alreadyClosed.length > 0 ? [`Already closed: ${named(alreadyClosed)}`] : []),
    ...(unknown.length > 0 ? [`Unknown, or closed over a day ago: ${named(unknown)}`] : []),
  ];
  await output.say({ ...result, changed: closed.length > 0, dryRun }, sentences.join(" "));
}
