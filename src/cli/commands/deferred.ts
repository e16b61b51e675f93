import type { Command } from "commander";
import { quote } from "../../core/words.ts";
import { tellPending } from "../change-words.ts";
import { addChange, addCommand, type ChangeFlags, type CommonFlags, connect } from "../command.ts";
import { doneOrWould, output } from "../terminal/output.ts";
import { parseDeployment } from "../values.ts";

export function deferredCommand(program: Command): void {
  const [showing, cancelling] = ["deferred show orders", "deferred cancel orders"];
  const group = addCommand(program, "deferred", "show or cancel a change that waits for a poller", [
    showing,
    cancelling,
  ]);
  addCommand(group, "show", "show the pending change", [showing])
    .argument("<deployment>", "the deployment's name", parseDeployment)
    .action(show);
  addChange(group, "cancel", "cancel the pending change", [cancelling])
    .argument("<deployment>", "the deployment's name", parseDeployment)
    .action(cancel);
}

const none = (name: string): string => `Deployment ${quote(name)} has no deferred change.`;

async function show(name: string, flags: CommonFlags): Promise<void> {
  const deferred = await connect(flags).getHandle(name).deferred();
  await output.say({ deferred }, deferred ? tellPending(deferred, Date.now()) : none(name));
}

async function cancel(name: string, flags: ChangeFlags): Promise<void> {
  const { dryRun = false, note } = flags;
  const answer = await connect(flags).getHandle(name).cancelDeferred({ dryRun, note });
  const message = answer.changed
    ? doneOrWould(dryRun, "Cancelled", "cancel", `the deferred change of ${quote(name)}.`)
    : `${none(name)} Nothing changed.`;
  await output.say({ ...answer, dryRun }, message);
}
