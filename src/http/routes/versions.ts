import { z } from "zod";
import { EmptyAnswer } from "../../contract/common.ts";
import { buildId, DRY_RUN, ECHOED_PATH, flag, WRITE } from "../../contract/fields.ts";
import { DryRunAnswer, spellDryRun } from "../../contract/history.ts";
import { message } from "../../contract/message.ts";
import { metadataEntries, metadataKey, spellMetadata, WireMetadata } from "../../contract/metadata.ts";
import { spellVersionAnswer, VersionAnswer } from "../../contract/version.ts";
import { Refusal } from "../../core/refusal.ts";
import { versionDescription } from "../../services/deployments.ts";
import { openDatabase } from "../../store/database.ts";
import { loadMetadata } from "../../store/load-deployment.ts";
import { AT_DEPLOYMENT, AT_VERSION, addressOf, sendCommand, VERSION_PATH, VERSIONS_PATH } from "../addresses.ts";
import { operation } from "../operation.ts";

const { namespace, deploymentName } = ECHOED_PATH;

const create = operation({
  id: "createVersion",
  method: "POST",
  path: VERSIONS_PATH,
  summary: "Create a version before any worker polls",
  role: "deployer",
  params: AT_DEPLOYMENT,
  input: { ...WRITE, namespace, deploymentVersion: message({ deploymentName, buildId }) },
  output: EmptyAnswer,
  async handle(call) {
    await sendCommand(call, { type: "createVersion", buildId: call.input.deploymentVersion.buildId });
    return {};
  },
});

const describe = operation({
  id: "describeVersion",
  method: "GET",
  path: VERSION_PATH,
  summary: "Describe a version, and say whether it is safe to stop",
  role: "reader",
  params: AT_VERSION,
  input: {},
  output: VersionAnswer,
  async handle(call) {
    const { env, params } = call;
    const address = addressOf(params);
    const [description, metadata] = await Promise.all([
      versionDescription(call, address, params.buildId),
      loadMetadata(openDatabase(env.DB), address, params.buildId),
    ]);
    return spellVersionAnswer(address, description, metadata);
  },
});

const remove = operation({
  id: "deleteVersion",
  method: "DELETE",
  path: VERSION_PATH,
  summary: "Delete a version that has no work and no pollers",
  role: "deployer",
  params: AT_VERSION,
  input: { ...WRITE, ...DRY_RUN, skipDrainage: flag },
  output: DryRunAnswer,
  async handle(call) {
    const { dryRun, skipDrainage = false } = call.input;
    const result = await sendCommand(
      call,
      { type: "deleteVersion", buildId: call.params.buildId, skipDrainage },
      dryRun,
    );
    return spellDryRun(dryRun, result.changes);
  },
});

const updateMetadata = operation({
  id: "updateVersionMetadata",
  method: "POST",
  path: `${VERSION_PATH}/update-metadata`,
  summary: "Set and remove entries of a version's metadata",
  role: "deployer",
  params: AT_VERSION,
  input: {
    ...WRITE,
    namespace,
    version: z.string().optional(),
    deploymentVersion: message({ deploymentName, buildId: z.string().optional() }).optional(),
    upsertEntries: metadataEntries.optional(),
    removeEntries: z.array(metadataKey).optional(),
  },
  output: z.object({ metadata: WireMetadata }),
  async handle(call) {
    const { upsertEntries: upsert = [], removeEntries: remove = [] } = call.input;
    if (upsert.length + remove.length === 0) {
      throw new Refusal("INVALID_ARGUMENT", "There is nothing to update. Send upsertEntries, removeEntries or both.");
    }
    const result = await sendCommand(call, { type: "updateMetadata", buildId: call.params.buildId, upsert, remove });
    return { metadata: spellMetadata(result.metadata ?? []) };
  },
});

export const versionOperations = [create, describe, remove, updateMetadata];
