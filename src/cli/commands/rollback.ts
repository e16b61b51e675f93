import type { Command } from "commander";
import type { RollbackAnswer } from "../../client/index.ts";
import { tellSplit } from "../../contract/wording.ts";
import { quote } from "../../core/words.ts";
import { addChange, connect } from "../command.ts";
import { conflictTokenOption, type RoutingFlags } from "../routing-change.ts";
import { output } from "../terminal/output.ts";
import { numberMatching, parseDeployment } from "../values.ts";

type RollbackFlags = RoutingFlags & { to?: number };

const parseRevision = numberMatching(/^\d{1,15}$/, 'Give a number from the REVISION column of "rampline history".');

export function rollbackCommand(program: Command): void {
  addChange(program, "rollback", "remove the ramp, or else go back to the previous current build", [
    'rollback orders --note "errors at checkout"',
    "rollback orders --to 12",
  ])
    .argument("<deployment>", "the deployment's name", parseDeployment)
    .option("--to <revision>", 'restore the routing of a revision from "rampline history"', parseRevision)
    .option("--allow-no-pollers", "go back to a build with no live poller")
    .addOption(conflictTokenOption())
    .action(async (name: string, flags: RollbackFlags) => {
      const { to: toRevision, allowNoPollers, conflictToken, dryRun = false, note } = flags;
      const answer = await connect(flags)
        .getHandle(name)
        .rollback({ toRevision, requireLivePollers: !allowNoPollers, conflictToken, dryRun, note });
      await output.say({ ...answer, dryRun }, tell(quote(name), answer, flags));
    });
}

function tell(name: string, { changed, before, after }: RollbackAnswer, { to, dryRun }: RollbackFlags): string {
  const now = tellSplit(after);
  if (!changed) {
    return to === undefined
      ? `Nothing changed: the last change of routing in ${name} was a rollback already, and ${now}. To go further back, pass --to with a revision from "rampline history".`
      : `Nothing changed: ${name} already routes as in revision ${to}, so ${now}.`;
  }
  return dryRun
    ? `Dry run: ${name} would roll back so that ${now}. Nothing changed: ${tellSplit(before)}.`
    : `Rolled back ${name}: ${now}. Before, ${tellSplit(before, "went to")}.`;
}
