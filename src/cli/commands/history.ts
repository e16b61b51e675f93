import type { Command } from "commander";
import type { WireChange } from "../../client/index.ts";
import { tellAuthor, tellHistory } from "../change-words.ts";
import { addCommand, type CommonFlags, connect } from "../command.ts";
import { inPages, output } from "../terminal/output.ts";
import type { Column } from "../terminal/table.ts";
import { escaped } from "../terminal/text.ts";
import { parseCount, parseDeployment } from "../values.ts";

const COLUMNS: Column<WireChange>[] = [
  { title: "CHANGE", right: true, cell: (change) => change.number },
  { title: "REVISION", right: true, cell: (change) => change.after.revisionNumber },
  { title: "WHEN", cell: (change) => change.time },
  { title: "WHO", cell: tellAuthor },
  { title: "WHY", cell: (change) => change.note || "-" },
  // Escaped here, since the table would put the whole sentence in quotes if a name in it had an unsafe character.
  { title: "WHAT", cell: (change) => escaped(tellHistory(change)) },
];

export function historyCommand(program: Command): void {
  addCommand(program, "history", "list a deployment's changes, newest first, with who, when and why", [
    "history orders --limit 10",
  ])
    .argument("<deployment>", "the deployment's name", parseDeployment)
    .option("--limit <count>", "stop after this many", parseCount)
    .action((name: string, flags: CommonFlags & { limit?: number }) => {
      const handle = connect(flags).getHandle(name);
      const pages = inPages((pageSize) => handle.history({ pageSize }), flags.limit);
      return output.list("changes", pages, COLUMNS, "There is no change.");
    });
}
