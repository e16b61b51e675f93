import type { WireChange } from "../client/index.ts";
import type { Split } from "../core/routing/split.ts";
import type { Outcomes } from "../core/stored/values.ts";
import { listSome } from "../core/words.ts";
import { buildName, count, failureRate, percent, plainName, tasksIn } from "./format.ts";

export function tellSplit({ current, ramp }: Split): string {
  if (!ramp) return `all new work to ${buildName(current)}`;
  const rest = ramp.percentage < 100 ? `, the rest to ${buildName(current)}` : "";
  return `${percent(ramp.percentage)} to ${buildName(ramp.buildId)}${rest}`;
}

export const movesRouting = ({ before, after }: WireChange): boolean => before.revisionNumber !== after.revisionNumber;

export function tellChange(change: WireChange): string {
  const { kind, before, after, rollout, taskQueue } = change;
  const build = change.buildIds ? listSome(change.buildIds) : (change.buildId ?? rollout?.buildId ?? "");
  const share = percent(after.ramp?.percentage ?? 0);
  const words: Partial<Record<WireChange["kind"], string>> = {
    CREATE_DEPLOYMENT: "Created the deployment",
    DELETE_DEPLOYMENT: "Deleted the deployment",
    CREATE_VERSION: `Registered ${build}`,
    DELETE_VERSION: `Deleted ${build}`,
    REGISTER_QUEUE: `${build} began to poll ${taskQueue?.name ?? "a queue"}`,
    SET_CURRENT: `Made ${buildName(after.current)} current`,
    SET_RAMP: after.ramp ? `Ramped ${buildName(after.ramp.buildId)} to ${share}` : "Removed the ramp",
    APPLY: `Applied a manifest${movesRouting(change) ? `: ${tellSplit(after)}` : ""}`,
    ROLLBACK: `Rolled back ${buildName(before.ramp ? before.ramp.buildId : before.current)}: ${tellSplit(after)}`,
    ROLLOUT_START: `Began a rollout of ${build} at ${share}`,
    ROLLOUT_STEP: `Stepped ${build} to ${share}`,
    ROLLOUT_PAUSE: `Paused the rollout of ${build}`,
    ROLLOUT_RESUME: `Resumed the rollout of ${build}`,
    ROLLOUT_SUSPECT: `The guard suspected ${build}`,
    ROLLOUT_CLEAR: `The guard cleared ${build}`,
    ROLLOUT_COMPLETE: `Finished the rollout: ${build} is current`,
    ROLLOUT_SUPERSEDE: `Ended the rollout of ${rollout?.buildId ?? build}: another change took over`,
    DEFER: "Stored a deferred change",
    DROP_DEFERRED: "Dropped the deferred change",
    FINISH_CASCADE: "Finished deleting its dependants",
    SET_MANAGER: after.manager ? `Made ${after.manager} the manager` : "Cleared the manager",
    UPDATE_METADATA: `Changed the metadata of ${build}`,
    SET_OPTIONS: `Set options${build && ` of ${build}`}`,
    DRAINING: `${build} began to drain`,
    DRAINED: `${build} has drained`,
  };
  return words[kind] ?? plainName(kind);
}

/** The key is named too, because a caller chooses its own identity. */
export const tellAuthor = ({ identity, keyName }: WireChange): string =>
  [identity, keyName && `key ${keyName}`].filter(Boolean).join(" · ");

const tellFailures = (outcomes: Outcomes): string =>
  tasksIn(outcomes) === 0 ? "0 of 0" : `${failureRate(outcomes)} of ${count(tasksIn(outcomes))}`;

/** The guard's note spells out its counts, which are enough except where it says why it rolled back. */
export function tellDetails(change: WireChange): string {
  const { kind, evidence, note, waived, before, rollout } = change;
  if (evidence && rollout && kind !== "ROLLBACK" && note.includes(evidence.message)) {
    const baseline = `${buildName(before.current)} failed ${tellFailures(evidence.baseline)}`;
    return `${rollout.buildId} failed ${tellFailures(evidence.canary)}; ${baseline}`;
  }
  return [tellAuthor(change), note, waived && `waived: ${waived.join(", ")}`].filter(Boolean).join(" · ");
}
