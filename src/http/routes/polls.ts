import type { z } from "zod";
import { EmptyAnswer } from "../../contract/common.ts";
import { POLL } from "../../contract/report.ts";
import { PollAnswer } from "../../contract/routing.ts";
import { VERSION_STATUS } from "../../contract/spellings.ts";
import { versionId } from "../../core/deployment/deployment.ts";
import { Refusal } from "../../core/refusal.ts";
import { laneOf } from "../../core/routing/lane.ts";
import type { TaskQueue } from "../../core/stored/values.ts";
import { sendReport } from "../../services/deployments.ts";
import { watchQueue } from "../../services/queue-watch.ts";
import { AT_QUEUE, QUEUE_PATH } from "../addresses.ts";
import { type Call, operation } from "../operation.ts";

type Poll = Call<{ namespace: string; queue: string }, z.infer<z.ZodObject<typeof POLL>>>;

const POLLS = { method: "POST", role: "worker", duringOutage: true, params: AT_QUEUE, input: POLL } as const;

const queueOf = ({ params, input }: Poll): TaskQueue => ({
  name: params.queue,
  type: input.taskQueueType ?? "workflow",
});

async function report(call: Poll, leaving: boolean): Promise<void> {
  const { params, input, principal } = call;
  const { identity = "", backlogs, outcomes, deploymentOptions } = input;
  if (outcomes && identity === "") {
    throw new Refusal("INVALID_ARGUMENT", "outcomes are totals for one process, so they need an identity. Send one.");
  }
  if (deploymentOptions?.deploymentName === undefined) return;
  const { deploymentName, buildId } = deploymentOptions;
  const address = { namespace: params.namespace, deploymentName };
  await sendReport(
    call,
    address,
    { identity, queue: queueOf(call), buildId, leaving, backlogs, outcomes },
    principal.name,
  );
}

const poll = operation({
  ...POLLS,
  id: "poll",
  path: `${QUEUE_PATH}/poll`,
  summary: "Register a worker, report on its lanes, and wait for routing to change",
  output: PollAnswer,
  async handle(call) {
    const { namespace } = call.params;
    const { cursor, waitSeconds = 0, deploymentOptions: { deploymentName, buildId = null } = {} } = call.input;
    const until = call.clock.now() + waitSeconds * 1000;
    await report(call, false);
    const queue = queueOf(call);
    const { value, stale, waited } = await watchQueue(call, { namespace, queue, deploymentName }, cursor, until);
    if (waited) await call.reauthenticate();
    const lane = laneOf(namespace, queue, versionId(deploymentName ?? "", buildId));
    const status = value.lanes.find((entry) => entry.lane === lane)?.status ?? VERSION_STATUS.spell("INACTIVE");
    return { ...value, lane, status, stale: stale || undefined };
  },
});

const leave = operation({
  ...POLLS,
  id: "leave",
  path: `${QUEUE_PATH}/leave`,
  summary: "Make a last report, and be gone at once",
  output: EmptyAnswer,
  async handle(call) {
    await report(call, true);
    return {};
  },
});

export const pollOperations = [poll, leave];
