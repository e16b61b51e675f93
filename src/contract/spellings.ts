import { VERSION_STATUSES } from "../core/deployment/deployment.ts";
import { buildIdProblem, deploymentNameProblem } from "../core/names.ts";
import { BEHAVIORS } from "../core/options.ts";
import { Refusal } from "../core/refusal.ts";
import type { LaneStatus } from "../core/routing/queue-lanes.ts";
import { QUEUE_TYPES } from "../core/routing/task-queue.ts";
import type { TaskQueue, VersionId } from "../core/stored/values.ts";
import { quote } from "../core/words.ts";

export const UNVERSIONED = "__unversioned__";
/** Edges read a change themselves, so there is never a propagation to wait for. */
export const ROUTING_UPDATE_STATE = "ROUTING_CONFIG_UPDATE_STATE_COMPLETED";

export interface WireEnum<Value extends string> {
  values: readonly Value[];
  spell(value: Value): string;
  /** `undefined` for Temporal's "unspecified", and `null` for what it does not know. */
  parse(text: string): Value | undefined | null;
}

/** `values` are in the order of their numbers in Temporal's protocol, which start at 1. */
export function wireEnum<const Value extends string>(prefix: string, values: readonly Value[]): WireEnum<Value> {
  const spell = (value: string): string => prefix + value.toUpperCase();
  const fold = (text: string): string => text.toUpperCase().replace(/[-_]/g, "");
  const known = new Map<string, Value | undefined>();
  [undefined, ...values].forEach((value, number) => {
    const name = value ?? "unspecified";
    for (const spelling of [name, spell(name), String(number)]) known.set(fold(spelling), value);
  });
  return {
    values,
    spell,
    parse: (text) => (known.has(fold(text)) && !text.startsWith("-") ? known.get(fold(text)) : null),
  };
}

export const QUEUE_TYPE = wireEnum("TASK_QUEUE_TYPE_", QUEUE_TYPES);
export const VERSIONING_MODE = wireEnum("WORKER_VERSIONING_MODE_", ["unversioned", "versioned"]);
export const VERSION_STATUS = wireEnum("WORKER_DEPLOYMENT_VERSION_STATUS_", [...VERSION_STATUSES, "DELETED"]);
export const BEHAVIOR = wireEnum("VERSIONING_BEHAVIOR_", BEHAVIORS);
export const DRAINAGE_STATUS = wireEnum("VERSION_DRAINAGE_STATUS_", ["DRAINING", "DRAINED"]);

export const hasStatus = ({ status }: { status: string }, ...statuses: LaneStatus[]): boolean =>
  statuses.some((one) => status === VERSION_STATUS.spell(one));

/** What people are shown of one of Temporal's names: `VERSIONING_BEHAVIOR_AUTO_UPGRADE` is `auto_upgrade`. */
export const shortName = (name: string): string =>
  (VERSION_STATUS.parse(name) ?? QUEUE_TYPE.parse(name) ?? BEHAVIOR.parse(name) ?? name).toLowerCase();

export const spellQueue = ({ name, type }: TaskQueue) => ({ name, type: QUEUE_TYPE.spell(type) });

export const spellVersion = (version: VersionId | null): string =>
  version === null ? UNVERSIONED : `${version.deploymentName}.${version.buildId}`;

function separatorIn(text: string, addressed: string | undefined): number {
  if (addressed !== undefined && text.startsWith(addressed) && /^[.:/]/.test(text.slice(addressed.length))) {
    return addressed.length;
  }
  const first = text.search(/[.:]/);
  return first >= 0 ? first : text.indexOf("/");
}

/** Reads Temporal's deprecated version string. With `addressed`, it must name that deployment. */
export function parseVersion(text: string, addressed?: string): VersionId | null {
  if (text === UNVERSIONED) return null;
  const refuse = (problem: string): never => {
    throw new Refusal("INVALID_ARGUMENT", `Version ${quote(text)} ${problem}.`);
  };
  const at = separatorIn(text, addressed);
  if (at < 0) refuse('has no separator; write it as "deployment.buildId"');
  const version = { deploymentName: text.slice(0, at), buildId: text.slice(at + 1) };
  const [nameProblem, idProblem] = [deploymentNameProblem(version.deploymentName), buildIdProblem(version.buildId)];
  if (nameProblem) refuse(`has a deployment name that ${nameProblem}`);
  if (idProblem) refuse(`has a build id that ${idProblem}`);
  if (addressed !== undefined && version.deploymentName !== addressed) {
    refuse(`belongs to another deployment than ${quote(addressed)}; send it to its own`);
  }
  return version;
}

export const spellTime = (time: number): string => new Date(time).toISOString();

export const optionalTime = (time: number | null | undefined): string | undefined =>
  typeof time === "number" ? spellTime(time) : undefined;
