import type { Command } from "commander";
import type { QueueType, Rampline, RouteBatchAnswer } from "../../client/index.ts";
import { LIMITS } from "../../core/limits.ts";
import { addCommand, type CommonFlags, connect, queueTypeOption } from "../command.ts";
import { badUsage } from "../errors.ts";
import { readIds } from "../id-file.ts";
import { output, UNVERSIONED_LABEL } from "../terminal/output.ts";
import type { Column } from "../terminal/table.ts";
import { each, parseId, parseQueue, parseText } from "../values.ts";

type Routed = { taskId: string } & RouteBatchAnswer["targets"][number];

const COLUMNS: Column<Routed>[] = [
  { title: "ID", cell: (route) => route.taskId },
  { title: "BUILD", cell: (route) => route.deploymentVersion?.buildId ?? UNVERSIONED_LABEL },
  { title: "REASON", cell: (route) => route.reason.toLowerCase() + (route.stale ? " (stale)" : "") },
  { title: "LANE", cell: (route) => route.lane },
];

/** Keeps a batch within the body limit: a UTF-16 unit takes at most 6 bytes in JSON, and 8 leaves room to spare. */
const UNITS_PER_BATCH = LIMITS.bodyBytes / 8;

export function routeCommand(program: Command): void {
  addCommand(program, "route", "show which build each task id goes to now", [
    "route orders order-17 order-18",
    "route orders --file ids.txt --json",
  ])
    .argument("<queue>", "the task queue", parseQueue)
    .argument("[id...]", "task ids", each(parseId))
    .option("-f, --file <path>", "read ids from a file, one a line; - is standard input", parseText)
    .addOption(queueTypeOption())
    .action((queue: string, ids: string[], flags: CommonFlags & { file?: string; type: QueueType }) => {
      if (ids.length === 0 && flags.file === undefined) throw badUsage("Give task ids, or a file of them with --file.");
      const routes = routeAll(connect(flags), queue, flags.type, givenIds(ids, flags.file));
      return output.list("routes", routes, COLUMNS, "The file holds no ids.");
    });
}

async function* givenIds(ids: string[], file: string | undefined): AsyncGenerator<string[]> {
  yield* inBatches(ids);
  if (file !== undefined) for await (const some of readIds(file)) yield* inBatches(some);
}

function* inBatches(ids: string[]): Generator<string[]> {
  let batch: string[] = [];
  let units = 0;
  for (const id of ids) {
    batch.push(id);
    units += id.length;
    if (batch.length < LIMITS.idsPerBatch && units < UNITS_PER_BATCH) continue;
    yield batch;
    [batch, units] = [[], 0];
  }
  if (batch.length > 0) yield batch;
}

async function* routeAll(
  client: Rampline,
  queue: string,
  taskQueueType: QueueType,
  batches: AsyncIterable<string[]>,
): AsyncGenerator<Routed[]> {
  for await (const ids of batches) {
    const { targets, assignments } = await client.routeBatch(queue, ids, { taskQueueType, fresh: true });
    yield ids.map((taskId, at) => {
      const target = targets[assignments[at] ?? -1];
      if (!target) throw new Error("The server's answer leaves out an id.");
      return { taskId, ...target };
    });
  }
}
