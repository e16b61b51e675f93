import { checkNoCycle } from "../deployment/dependants.ts";
import { requireDeployment, requireVersion, type Version } from "../deployment/deployment.ts";
import { LIMITS } from "../limits.ts";
import { utf8Length } from "../names.ts";
import { type OptionsPatch, patchOptions, sameOptions } from "../options.ts";
import { Refusal } from "../refusal.ts";
import { quote } from "../words.ts";
import type { CommandOf } from "./command.ts";
import type { Draft } from "./draft.ts";
import { checkConflictToken } from "./guards.ts";

export function setManager(draft: Draft, { manager, conflictToken }: CommandOf<"setManager">): void {
  requireDeployment(draft.state);
  if (draft.state.manager === manager && draft.state.lastModifier === draft.author.identity) return;
  checkConflictToken(draft, conflictToken);
  draft.update({ manager });
  draft.renewToken();
  draft.record("SET_MANAGER");
}

export function updateMetadata(draft: Draft, { buildId, upsert, remove }: CommandOf<"updateMetadata">): void {
  const version = requireVersion(draft.state, buildId);
  const merged = new Map([...draft.facts.metadata(buildId), ...upsert]);
  const removed = remove.filter((key) => merged.delete(key));
  const entries = [...merged].sort(([a], [b]) => (a < b ? -1 : 1));
  const bytes = entries.reduce((sum, [key, json]) => sum + utf8Length(key) + utf8Length(json), 0);
  if (bytes > LIMITS.metadataBytes) {
    throw new Refusal(
      "TOO_LARGE",
      `The metadata of build ${quote(buildId)} would take ${bytes} bytes, and the limit is ${LIMITS.metadataBytes}. Remove entries, or store a link in place of the data.`,
    );
  }
  draft.metadata = { buildId, entries };
  draft.putVersion({ ...version, lastModifier: draft.author.identity });
  const upserted = upsert.map(([key]) => key).filter((key) => merged.has(key));
  draft.record("UPDATE_METADATA", { buildId, upserted, removed });
}

/** Patches a version's own options, or the deployment's if no version is given. */
export function patchOwnOptions(draft: Draft, version: Version | undefined, patch: OptionsPatch): void {
  const before = (version ?? draft.state).options;
  const options = patchOptions(before, patch);
  if (sameOptions(before, options)) return;
  if (version) draft.putVersion({ ...version, options });
  else draft.update({ options });
  draft.record("SET_OPTIONS", version ? { buildId: version.buildId } : {});
}

export function setOptions(draft: Draft, { buildId, patch }: CommandOf<"setOptions">): void {
  const { state, facts } = draft;
  requireDeployment(state);
  if (buildId === null && patch.set.deletedWith) {
    checkNoCycle(
      new Map(facts.ownership().deployments).set(state.name, patch.set.deletedWith),
      state.name,
      facts.namespaceOptions.deletedWith,
    );
  }
  patchOwnOptions(draft, buildId === null ? undefined : requireVersion(state, buildId), patch);
}
