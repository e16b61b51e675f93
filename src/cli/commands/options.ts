import type { Command } from "commander";
import { OPTION_KEYS, type OptionKey } from "../../core/options.ts";
import { quote } from "../../core/words.ts";
import { addCommand, addWrite, type CommonFlags, connect, type WriteFlags } from "../command.ts";
import { badUsage } from "../errors.ts";
import { OPTION_COLUMNS, parseOptionKey, parseOptions, spellOption } from "../option-values.ts";
import { output } from "../terminal/output.ts";
import { table } from "../terminal/table.ts";
import { each, parseBuild, parseDeployment } from "../values.ts";

export function optionsCommand(program: Command): void {
  const examples = ["options get orders", "options set orders pollerTtlSeconds=30s"];
  const options = addCommand(
    program,
    "options",
    "read and set a namespace's, deployment's or build's options",
    examples,
  );
  addCommand(options, "get", "show the options in force, and where each comes from", ["options get orders v2"])
    .argument("[deployment]", "without it, the namespace's", parseDeployment)
    .argument("[build]", "the build id", parseBuild)
    .action(async (name: string | undefined, build: string | undefined, flags: CommonFlags) => {
      const found = await levelOf(flags, name, build).handle.get();
      await output.result({ options: found }, table(OPTION_COLUMNS, Object.entries(found)));
    });
  addWrite(options, "set", "set options; the value none switches an inherited one off", [
    "options set defaultBehavior=pinned",
    "options set orders v1 keepDrainedSeconds=30d",
    "options set orders --unset pollerTtlSeconds",
  ])
    .usage("[options] [deployment] [build] [KEY=VALUE...]")
    .argument("[words...]", `the level, then values for ${OPTION_KEYS.join(", ")}`)
    .option("--unset <key>", "go back to inheriting; may be repeated", each(parseOptionKey))
    .action(set);
}

function levelOf(flags: WriteFlags, name: string | undefined, build: string | undefined) {
  const client = connect(flags);
  if (name === undefined) return { handle: client.options, level: `namespace ${quote(client.namespace)}` };
  const deployment = client.getHandle(name);
  return build === undefined
    ? { handle: deployment.options, level: `deployment ${quote(name)}` }
    : { handle: deployment.versionOptions(build), level: `build ${quote(build)} of ${quote(name)}` };
}

async function set(words: string[], flags: WriteFlags & { unset?: OptionKey[] }): Promise<void> {
  const firstPair = words.findIndex((word) => /^[\w-]+=/.test(word));
  const names = words.slice(0, Math.min(2, firstPair < 0 ? words.length : firstPair));
  const pairs = words.slice(names.length);
  if (pairs.length === 0 && !flags.unset) throw badUsage("There is nothing to set. Give KEY=VALUE, or --unset KEY.");
  const values = parseOptions(pairs);
  const { handle, level } = levelOf(flags, names[0], names[1]);
  const before = await handle.get();
  const options = await handle.set(values, { unset: flags.unset, note: flags.note });
  const changes = OPTION_KEYS.flatMap((key) => {
    const [was, now] = [before, options].map((all) => `${spellOption([key, all[key]])} from the ${all[key].from}`);
    return was === now ? [] : [`${key} is ${now}, and was ${was}`];
  });
  const changed = changes.length > 0;
  await output.say(
    { options, changed },
    changed ? `Changed ${level}: ${changes.join("; ")}.` : `The options of ${level} are already so. Nothing changed.`,
  );
}
