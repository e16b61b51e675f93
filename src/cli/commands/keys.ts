import type { Command } from "commander";
import { ROLES, type Role } from "../../core/roles.ts";
import { quote } from "../../core/words.ts";
import {
  addChange,
  addCommand,
  addWrite,
  type ChangeFlags,
  type CommonFlags,
  chosenNamespace,
  connect,
  type WriteFlags,
} from "../command.ts";
import { CliError, ExitCode } from "../errors.ts";
import { doneOrWould, output } from "../terminal/output.ts";
import { oneOf, parseId, parseText } from "../values.ts";

export function keysCommand(program: Command): void {
  const examples = ["keys create ci --role deployer --namespace prod"];
  const keys = addCommand(program, "keys", "create, list and revoke API keys", examples);
  addWrite(
    keys,
    "create",
    "print a new key's token; a --namespace or RAMPLINE_NAMESPACE limits the key to it",
    examples,
  )
    .argument("<name>", "what the key is for", parseText)
    .requiredOption("--role <role>", ROLES.join(", "), oneOf(ROLES))
    .action(create);
  addCommand(keys, "list", "list keys, without their tokens", ["keys list"]).action(list);
  addChange(keys, "revoke", "revoke a key", ["keys revoke 3f9a1c0e5b7d2468"])
    .argument("<id>", 'from "keys list"', parseId)
    .action(revoke);
}

async function create(name: string, flags: WriteFlags & { role: Role }): Promise<void> {
  const { role, note } = flags;
  const key = await connect(flags).keys.create({ name, role, note, namespace: chosenNamespace(flags) });
  if (key.token === undefined) {
    throw new CliError(
      ExitCode.unexpected,
      `The key was made, but the answer with its token was lost. Run "rampline keys revoke ${key.id}", and create another.`,
    );
  }
  const reach = key.namespace === null ? "every namespace" : `namespace ${quote(key.namespace)}`;
  output.progress(`Created ${role} key ${quote(name)} for ${reach}, with id ${key.id}. Its token is shown only now.`);
  await output.result(key, [key.token]);
}

async function list(flags: CommonFlags): Promise<void> {
  await output.list(
    "keys",
    [await connect(flags).keys.list()],
    [
      { title: "ID", cell: (key) => key.id },
      { title: "NAME", cell: (key) => key.name },
      { title: "ROLE", cell: (key) => key.role },
      { title: "NAMESPACE", cell: (key) => key.namespace ?? "(all)" },
      { title: "CREATED", cell: (key) => key.createTime },
    ],
    'There are no keys. "rampline keys create" makes one.',
  );
}

async function revoke(id: string, flags: ChangeFlags): Promise<void> {
  const { dryRun = false, note } = flags;
  await connect(flags).keys.revoke(id, { dryRun, note });
  await output.say({ id, changed: true, dryRun }, doneOrWould(dryRun, "Revoked", "revoke", `key ${quote(id)}.`));
}
