import { z } from "zod";
import { RoutingChangeAnswer, spellPrevious, spellRoutingResult } from "../../contract/deployment.ts";
import {
  base64,
  buildIdOrUnversioned,
  DRY_RUN,
  ECHOED_PATH,
  flag,
  percentage,
  text,
  WRITE,
} from "../../contract/fields.ts";
import { spellDryRun } from "../../contract/history.ts";
import { parseVersion } from "../../contract/spellings.ts";
import { LIMITS } from "../../core/limits.ts";
import { AT_DEPLOYMENT, DEPLOYMENT_PATH, guardsOf, sendCommand } from "../addresses.ts";
import { operation } from "../operation.ts";

const SET_ROUTING = {
  ...WRITE,
  ...ECHOED_PATH,
  ...DRY_RUN,
  buildId: buildIdOrUnversioned.optional(),
  version: z.string().optional().meta({ deprecated: true, description: "deployment.buildId. It wins over buildId." }),
  conflictToken: base64.optional(),
  ignoreMissingTaskQueues: flag,
  allowNoPollers: flag.meta({ description: "Create the deployment and version if no worker has registered them." }),
  requireLivePollers: flag.meta({ description: "Refuse a version whose pollers have gone." }),
};

type SetRouting = z.infer<z.ZodObject<typeof SET_ROUTING>>;

const buildIdOf = ({ version, buildId }: SetRouting, deploymentName: string): string | null =>
  (version ? parseVersion(version, deploymentName)?.buildId : buildId) ?? null;

const setCurrent = operation({
  id: "setCurrentVersion",
  method: "POST",
  path: `${DEPLOYMENT_PATH}/set-current-version`,
  summary: "Choose the version that takes new work",
  role: "deployer",
  params: AT_DEPLOYMENT,
  input: SET_ROUTING,
  output: RoutingChangeAnswer,
  async handle(call) {
    const { input, params } = call;
    const buildId = buildIdOf(input, params.name);
    const result = await sendCommand(call, { type: "setCurrent", buildId, guards: guardsOf(input) }, input.dryRun);
    return {
      ...spellRoutingResult(result),
      ...spellPrevious(params.name, result.previous.current),
      ...spellDryRun(input.dryRun, result.changes),
    };
  },
});

const setRamping = operation({
  id: "setRampingVersion",
  method: "POST",
  path: `${DEPLOYMENT_PATH}/set-ramping-version`,
  summary: "Send a percentage of new work to a version, or remove the ramp",
  role: "deployer",
  params: AT_DEPLOYMENT,
  input: {
    ...SET_ROUTING,
    percentage: percentage.optional(),
    salt: text(LIMITS.idBytes, "Hashed before each id. If absent, it stays while the build does.").optional(),
  },
  output: RoutingChangeAnswer,
  async handle(call) {
    const { input, params } = call;
    const ramp = { buildId: buildIdOf(input, params.name), percentage: input.percentage ?? 0, salt: input.salt };
    const result = await sendCommand(call, { type: "setRamp", ramp, guards: guardsOf(input) }, input.dryRun);
    const previous = result.previous.ramp;
    return {
      ...spellRoutingResult(result),
      ...(previous && spellPrevious(params.name, previous.buildId)),
      previousPercentage: previous?.percentage || undefined,
      ...spellDryRun(input.dryRun, result.changes),
    };
  },
});

export const setRoutingOperations = [setCurrent, setRamping];
