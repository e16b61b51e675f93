import type { z } from "zod";
import { WRITE } from "../../contract/fields.ts";
import { OPTIONS_PATCH, OptionsAnswer, patchOf, spellOptions } from "../../contract/options.ts";
import { optionsOf, requireDeployment, requireVersion } from "../../core/deployment/deployment.ts";
import type { OptionsPatch } from "../../core/options.ts";
import { Refusal } from "../../core/refusal.ts";
import { thenRefresh } from "../../services/edge.ts";
import { reviewDeadlines } from "../../services/options.ts";
import { openDatabase } from "../../store/database.ts";
import { reloadDeployment } from "../../store/load-deployment.ts";
import { loadNamespace, setNamespaceOptions } from "../../store/namespaces.ts";
import {
  AT_DEPLOYMENT,
  AT_VERSION,
  addressOf,
  DEPLOYMENT_PATH,
  IN_NAMESPACE,
  NAMESPACE_PATH,
  sendCommand,
  VERSION_PATH,
} from "../addresses.ts";
import { type Call, type Operation, operation } from "../operation.ts";

type Params = { namespace: string; name: string; buildId?: string };
type PatchInput = z.infer<z.ZodObject<typeof OPTIONS_PATCH>>;

function requiredPatch(input: PatchInput): OptionsPatch {
  if (input.options || input.unset) return patchOf(input);
  throw new Refusal("INVALID_ARGUMENT", 'There is nothing to change. Send {"options": {...}} or {"unset": [...]}.');
}

async function get({ env, params, clock }: Call<Params, object>): Promise<OptionsAnswer> {
  const { state, settings } = await reloadDeployment(openDatabase(env.DB), addressOf(params), undefined, clock.now());
  requireDeployment(state);
  if (params.buildId !== undefined) requireVersion(state, params.buildId);
  return { options: spellOptions(optionsOf(settings.options, state, params.buildId ?? null)) };
}

async function set(call: Call<Params, PatchInput>): Promise<OptionsAnswer> {
  const patch = requiredPatch(call.input);
  const { options } = await sendCommand(call, { type: "setOptions", buildId: call.params.buildId ?? null, patch });
  await reviewDeadlines(call, call.params.namespace, patch);
  return options ? { options: spellOptions(options) } : get(call);
}

const reading = (level: string, path: string) =>
  ({
    id: `get${level}Options`,
    method: "GET",
    path: `${path}/options`,
    summary: `The options in force for a ${level.toLowerCase()}, and where each comes from`,
    role: "reader",
    input: {},
    output: OptionsAnswer,
  }) as const;

const writing = (level: string, path: string) =>
  ({
    id: `set${level}Options`,
    method: "POST",
    path: `${path}/options`,
    summary: `Set or unset a ${level.toLowerCase()}'s own options`,
    role: "deployer",
    input: { ...WRITE, ...OPTIONS_PATCH },
    output: OptionsAnswer,
  }) as const;

export const optionOperations: Operation[] = [
  operation({
    ...reading("Namespace", NAMESPACE_PATH),
    params: IN_NAMESPACE,
    async handle({ env, params }) {
      const { options } = await loadNamespace(openDatabase(env.DB), params.namespace);
      return { options: spellOptions(optionsOf(options, undefined, null)) };
    },
  }),
  operation({
    ...writing("Namespace", NAMESPACE_PATH),
    params: IN_NAMESPACE,
    async handle(call) {
      const [db, patch] = [openDatabase(call.env.DB), requiredPatch(call.input)];
      const write = setNamespaceOptions(db, call.params.namespace, patch, await call.write(), call.clock.now());
      const options = await thenRefresh(call, write);
      await reviewDeadlines(call, call.params.namespace, patch);
      return { options: spellOptions(options) };
    },
  }),
  operation({ ...reading("Deployment", DEPLOYMENT_PATH), params: AT_DEPLOYMENT, handle: get }),
  operation({ ...writing("Deployment", DEPLOYMENT_PATH), params: AT_DEPLOYMENT, handle: set }),
  operation({ ...reading("Version", VERSION_PATH), params: AT_VERSION, handle: get }),
  operation({ ...writing("Version", VERSION_PATH), params: AT_VERSION, handle: set }),
];
