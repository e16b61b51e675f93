import { between } from "../contract/fields.ts";
import { DEFAULT_DEFER_SECONDS, type DeploymentSpec, isUnknown, type Manifest } from "../core/manifest/manifest.ts";
import { deploymentNameProblem, namespaceProblem } from "../core/names.ts";
import { nameBuild, quote } from "../core/words.ts";
import { treeOfObject } from "./from-object.ts";
import { treeOfText } from "./from-text.ts";
import { entriesOf, fieldsOf } from "./keys.ts";
import { readOptions } from "./options.ts";
import { readRamp } from "./ramp.ts";
import { type Entry, invalid, isNull, MANIFEST_LIMITS, type Placed, tooLarge } from "./tree.ts";
import { asBuild, asFlag, asNumber, asText, checkedBy, readKnown, readValue, type ValueReader } from "./values.ts";
import type { Variables } from "./variables.ts";

export const MANIFEST_KEYS = ["namespace", "options", "deployments", "$schema"] as const;
export const DEPLOYMENT_KEYS = [
  "current",
  "ramp",
  "options",
  "planWhenDeferred",
  "deferSeconds",
  "ignoreMissingTaskQueues",
] as const;

const DEFER_SECONDS = between(1, 30 * 24 * 60 * 60);
const asDeferSeconds: ValueReader<number> = (filled) => checkedBy(DEFER_SECONDS, asNumber(filled), filled);

function readDeployment(name: string, { key, value }: Entry, variables: Variables): DeploymentSpec {
  // An empty entry is refused: it may have lost its indented block, and would then remove the ramp.
  if (isNull(value)) throw invalid(key, `deployment ${quote(name)} is empty; indent its keys below it, or write {}`);
  const fields = fieldsOf(value, `deployment ${quote(name)}`, DEPLOYMENT_KEYS);
  const setting = <Value>(name: (typeof DEPLOYMENT_KEYS)[number], read: ValueReader<Value>, absent: Value): Value => {
    const field = fields.get(name);
    return field ? readKnown(field, variables, read) : absent;
  };
  const [current, ramp] = [fields.get("current"), fields.get("ramp")];
  const spec: DeploymentSpec = {
    name,
    ...(current && { current: readValue(current, variables, asBuild) }),
    ramp: ramp ? readRamp(ramp, variables) : null,
    options: readOptions(fields.get("options"), variables),
    planWhenDeferred: setting("planWhenDeferred", asFlag, false),
    deferSeconds: setting("deferSeconds", asDeferSeconds, DEFAULT_DEFER_SECONDS),
    ignoreMissingTaskQueues: setting("ignoreMissingTaskQueues", asFlag, false),
  };
  if (ramp && spec.ramp && !isUnknown(spec.ramp.build) && spec.ramp.build === spec.current) {
    const problem = `${quote(name)} has ${nameBuild(spec.ramp.build)} as both current and ramp`;
    throw invalid(ramp.key, `${problem}; to finish a ramp, remove the ramp key`);
  }
  return spec;
}

function deploymentName(text: string, at: Placed): string {
  const problem = deploymentNameProblem(text);
  if (problem) throw invalid(at, `the deployment name ${quote(text)} ${problem}`);
  return text;
}

function readDeployments(entry: Entry | undefined, variables: Variables): DeploymentSpec[] {
  if (!entry) return [];
  const entries = entriesOf(entry.value, "deployments", deploymentName);
  if (entries.size > MANIFEST_LIMITS.deployments) {
    throw tooLarge(`names ${entries.size} deployments, and the limit is ${MANIFEST_LIMITS.deployments}`);
  }
  return [...entries].map(([name, deployment]) => readDeployment(name, deployment, variables));
}

/** Reads YAML or JSON text, or an object. Whatever is wrong with it is a `Refusal`. */
export function readManifest(
  source: string | Record<string, unknown>,
  variables: ReadonlyMap<string, string>,
): Manifest {
  const tree = typeof source === "string" ? treeOfText(source) : treeOfObject(source);
  const fields = fieldsOf(tree, "the manifest", MANIFEST_KEYS);
  if (fields.size === 0) throw invalid(tree, 'the manifest is empty; it needs "deployments" or "options"');
  const namespace = fields.get("namespace");
  return {
    ...(namespace && { namespace: readValue(namespace, variables, asText(namespaceProblem)) }),
    options: readOptions(fields.get("options"), variables),
    deployments: readDeployments(fields.get("deployments"), variables),
  };
}
