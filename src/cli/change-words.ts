import type { PendingChange, WireChange } from "../client/index.ts";
import { percent, tellChange } from "../contract/wording.ts";
import { roughly } from "../core/duration.ts";
import { isActive } from "../core/rollout/rollout.ts";
import type { Split } from "../core/routing/split.ts";
import { listSome, nameBuild, quote } from "../core/words.ts";
import { STATE_WORDS, tellGuard, tellSteps } from "./rollout/words.ts";

export type Proposed = PendingChange["proposed"];
type Unknown = { unknown: string[] };
type OwnOptions = Record<string, unknown>;

const isUnknown = (value: unknown): value is Unknown =>
  typeof value === "object" && value !== null && "unknown" in value && Array.isArray(value.unknown);

const orUnknown = <Value>(value: Value | Unknown, tell: (known: Value) => string): string =>
  isUnknown(value) ? `(unknown: ${value.unknown.join(", ")})` : tell(value);

export const tellOption = (value: unknown): string =>
  value === undefined ? "(inherited)" : orUnknown(value, (known) => (known === null ? "none" : JSON.stringify(known)));

export function tellRamp(ramp: Proposed["ramp"]): string {
  if (!ramp) return "none";
  const salt = ramp.salt ? `, salt ${orUnknown<string>(ramp.salt, quote)}` : "";
  return `${orUnknown<number>(ramp.percentage, percent)} to ${orUnknown<string | null>(ramp.buildId, nameBuild)}${salt}`;
}

export type Difference = [field: string, before: string, after: string];

const differs = ([, before, after]: Difference): boolean => before !== after;

export const routingDifferences = (before: Split, after: Split): Difference[] =>
  (
    [
      ["current", nameBuild(before.current), nameBuild(after.current)],
      ["ramp", tellRamp(before.ramp), tellRamp(after.ramp)],
    ] satisfies Difference[]
  ).filter(differs);

export const optionDifferences = (before: OwnOptions = {}, after: OwnOptions = {}): Difference[] =>
  Object.keys({ ...before, ...after })
    .map((key): Difference => [key, tellOption(before[key]), tellOption(after[key])])
    .filter(differs);

export function rolloutFields(rollout: Proposed["rollout"]): string[] {
  if (!rollout) return [];
  if (isUnknown(rollout)) return [`rollout: ${tellOption(rollout)}`];
  return [`steps: ${tellSteps(rollout.steps)}`, `guard: ${tellGuard(rollout.guard)}`];
}

export const proposedFields = ({ current, ramp, rollout, options, unset }: Proposed): string[] => [
  ...(current === undefined ? [] : [`current: ${orUnknown<string | null>(current, nameBuild)}`]),
  ...(ramp === undefined ? [] : [`ramp: ${tellRamp(ramp)}`]),
  ...rolloutFields(rollout),
  ...Object.entries(options).map(([key, value]) => `${key}: ${tellOption(value)}`),
  ...unset.map((key) => `${key}: ${tellOption(undefined)}`),
];

export function tellPending({ proposed, awaits, identity, note, expireTime }: PendingChange, now: number): string {
  const cause = awaits === null ? "a live poller" : `the deferred change of ${quote(awaits)}`;
  const author = `${identity ? ` by ${quote(identity)}` : ""}${note ? ` (${quote(note)})` : ""}`;
  const left = roughly(Date.parse(expireTime) - now);
  return `A deferred change${author} waits for ${cause}, and expires in ${left}: ${proposedFields(proposed).join("; ")}.`;
}

/** The key is named too, because a caller chooses its own identity. */
export const tellAuthor = ({ identity, keyName }: WireChange): string =>
  `${identity || "-"}${keyName ? ` (key ${keyName})` : ""}`;

export function tellHistory(change: WireChange): string {
  const { kind, before, after, note, rollout, evidence, waived = [], dependants = [] } = change;
  const endsInPassing =
    rollout &&
    !isActive(rollout) &&
    !kind.startsWith("ROLLOUT_") &&
    (kind !== "ROLLBACK" || rollout.state === "SUPERSEDED");
  // The server's own changes give the evidence as their note.
  const proof = evidence && !note.includes(evidence.message) ? `. ${evidence.message}` : "";
  const facts = [
    ...[...routingDifferences(before, after), ...optionDifferences(before.options, after.options)].map(
      ([field, was, now]) => `${field} ${was} -> ${now}`,
    ),
    ...(endsInPassing ? [`the rollout of ${nameBuild(rollout.buildId)} ${STATE_WORDS[rollout.state]}`] : []),
    ...(dependants.length > 0 ? [`dependants ${listSome(dependants.map(quote))}`] : []),
    ...(waived.length > 0 ? [`guards waived by ${waived.join(", ")}`] : []),
  ];
  return tellChange(change) + (facts.length > 0 ? `: ${facts.join("; ")}` : "") + proof;
}
