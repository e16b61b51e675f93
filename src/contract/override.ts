import { z } from "zod";
import type { OverrideRequest } from "../core/executions/execution.ts";
import { Refusal } from "../core/refusal.ts";
import type { Override } from "../core/stored/execution.ts";
import { WireVersion } from "./common.ts";
import { buildId, deploymentName, enumField, flag } from "./fields.ts";
import { message } from "./message.ts";
import { BEHAVIOR, parseVersion, spellVersion, wireEnum } from "./spellings.ts";

const PINNED_BEHAVIOR = wireEnum("PINNED_OVERRIDE_BEHAVIOR_", ["pinned"]);

export const versionField = message({ deploymentName, buildId });

export const overrideField = message({
  pinned: message({ behavior: enumField(PINNED_BEHAVIOR), version: versionField.optional() }).optional(),
  autoUpgrade: flag,
  oneTime: message({ targetDeploymentVersion: versionField }).optional(),
  behavior: enumField(BEHAVIOR).meta({ deprecated: true }),
  pinnedVersion: z.string().optional().meta({ deprecated: true }),
});
export type SentOverride = z.infer<typeof overrideField>;

export const WireOverride = z.object({
  pinned: z.object({ behavior: z.string(), version: WireVersion }).optional(),
  autoUpgrade: z.literal(true).optional(),
  oneTime: z.object({ targetDeploymentVersion: WireVersion }).optional(),
  behavior: z.string().optional(),
  pinnedVersion: z.string().optional(),
});
export type WireOverride = z.infer<typeof WireOverride>;

const invalid = (problem: string): Refusal => new Refusal("INVALID_ARGUMENT", `versioningOverride ${problem}.`);

const armsOf = ({ pinned, autoUpgrade, oneTime }: SentOverride): unknown[] =>
  [pinned, autoUpgrade, oneTime].filter((arm) => arm !== undefined);

function parseDeprecated({ behavior, pinnedVersion }: SentOverride): OverrideRequest {
  if (behavior === undefined)
    throw invalid("says nothing. Send pinned, autoUpgrade: true or oneTime; or null, to clear it");
  if (behavior === "auto_upgrade") {
    if (pinnedVersion) throw invalid("cannot both upgrade and have a pinnedVersion. Leave one out");
    return { kind: "autoUpgrade" };
  }
  const version = pinnedVersion ? parseVersion(pinnedVersion) : null;
  if (!version) throw invalid('needs a pinnedVersion, such as "deployment.buildId"');
  return { kind: "pinned", version };
}

/** pinned, autoUpgrade and oneTime win over the deprecated fields, so an answer with both can be sent back. */
export function parseOverride(sent: SentOverride): OverrideRequest {
  const { pinned, autoUpgrade, oneTime } = sent;
  if (armsOf(sent).length > 1) throw invalid("takes only one of pinned, autoUpgrade and oneTime");
  if (autoUpgrade) return { kind: "autoUpgrade" };
  if (oneTime) return { kind: "oneTime", version: oneTime.targetDeploymentVersion };
  if (!pinned) return parseDeprecated(sent);
  if (!pinned.behavior) throw invalid('needs pinned.behavior. Send "pinned"');
  return pinned.version ? { kind: "pinned", version: pinned.version } : { kind: "pinned", version: null };
}

function spellOneOf(override: Override): WireOverride {
  if (override.kind === "autoUpgrade") return { autoUpgrade: true };
  if (override.kind === "oneTime") return { oneTime: { targetDeploymentVersion: override.version } };
  return { pinned: { behavior: PINNED_BEHAVIOR.spell("pinned"), version: override.version } };
}

function spellDeprecated(override: Override): WireOverride {
  if (override.kind === "oneTime") return {};
  if (override.kind === "autoUpgrade") return { behavior: BEHAVIOR.spell("auto_upgrade") };
  return { behavior: BEHAVIOR.spell("pinned"), pinnedVersion: spellVersion(override.version) };
}

/** Spells an override in the form that the request used, or in both the current and the deprecated form. */
export const spellOverride = (override: Override, sent?: SentOverride | null): WireOverride => ({
  ...((!sent || armsOf(sent).length > 0) && spellOneOf(override)),
  ...((!sent || sent.behavior !== undefined) && spellDeprecated(override)),
});
