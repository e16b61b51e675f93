import { z } from "zod";
import { RollbackAnswer, spellPrevious, spellRoutingResult } from "../../contract/deployment.ts";
import { base64, count, DRY_RUN, ECHOED_PATH, flag, PAGE, WRITE } from "../../contract/fields.ts";
import { DryRunAnswer, HistoryAnswer, spellChange, spellDryRun, spellSnapshot } from "../../contract/history.ts";
import { parsePageToken, spellPageToken } from "../../contract/page-token.ts";
import { PendingChange, spellPending } from "../../contract/plan.ts";
import { absentDeployment, requireDeployment } from "../../core/deployment/deployment.ts";
import { openDatabase } from "../../store/database.ts";
import { listChanges } from "../../store/history.ts";
import { loadDeployment } from "../../store/load-deployment.ts";
import { AT_DEPLOYMENT, addressOf, DEPLOYMENT_PATH, guardsOf, sendCommand } from "../addresses.ts";
import { operation } from "../operation.ts";

const DEFAULT_PAGE_SIZE = 100;

const history = operation({
  id: "history",
  method: "GET",
  path: `${DEPLOYMENT_PATH}/history`,
  summary: "Every change, with who, when and why. It outlives a delete",
  role: "reader",
  params: AT_DEPLOYMENT,
  input: PAGE,
  output: HistoryAnswer,
  async handle({ env, params, input: { pageSize = DEFAULT_PAGE_SIZE, nextPageToken } }) {
    const before = parsePageToken(nextPageToken, z.strictObject({ before: z.int() }))?.before;
    const db = openDatabase(env.DB);
    const page = await listChanges(db, addressOf(params), before ?? Number.MAX_SAFE_INTEGER, pageSize);
    if (page.length === 0 && before === undefined) requireDeployment(absentDeployment(params.name));
    const last = page.at(-1)?.number ?? 1;
    return { changes: page.map(spellChange), nextPageToken: last > 1 ? spellPageToken({ before: last }) : undefined };
  },
});

const rollback = operation({
  id: "rollback",
  method: "POST",
  path: `${DEPLOYMENT_PATH}/rollback`,
  summary: "Remove the ramp, or else restore the previous current version; or restore a revision",
  role: "deployer",
  params: AT_DEPLOYMENT,
  input: {
    ...WRITE,
    ...ECHOED_PATH,
    ...DRY_RUN,
    toRevision: count.optional(),
    conflictToken: base64.optional(),
    requireLivePollers: flag.meta({ description: "Refuse to go back to a version whose pollers have gone." }),
  },
  output: RollbackAnswer,
  async handle(call) {
    const { toRevision, dryRun } = call.input;
    const result = await sendCommand(call, { type: "rollback", toRevision, guards: guardsOf(call.input) }, dryRun);
    return {
      ...spellRoutingResult(result),
      ...spellPrevious(call.params.name, result.previous.current),
      before: spellSnapshot({ routing: result.previous }),
      after: spellSnapshot({ routing: result.routing }),
      ...spellDryRun(dryRun, result.changes),
    };
  },
});

const deferred = operation({
  id: "describeDeferred",
  method: "GET",
  path: `${DEPLOYMENT_PATH}/deferred`,
  summary: "The change that waits for its build's first poller, if there is one",
  role: "reader",
  params: AT_DEPLOYMENT,
  input: {},
  output: z.object({ deferred: PendingChange.nullable() }),
  async handle({ env, params, clock }) {
    const { state } = await loadDeployment(openDatabase(env.DB), addressOf(params), clock.now());
    requireDeployment(state);
    return { deferred: spellPending(state) };
  },
});

const cancelDeferred = operation({
  id: "cancelDeferred",
  method: "DELETE",
  path: `${DEPLOYMENT_PATH}/deferred`,
  summary: "Cancel the pending deferred change",
  role: "deployer",
  params: AT_DEPLOYMENT,
  input: { ...WRITE, ...DRY_RUN },
  output: DryRunAnswer.extend({ changed: z.boolean() }),
  async handle(call) {
    const { changes } = await sendCommand(call, { type: "cancelDeferred" }, call.input.dryRun);
    return { changed: changes.length > 0, ...spellDryRun(call.input.dryRun, changes) };
  },
});

export const historyOperations = [history, rollback, deferred, cancelDeferred];
