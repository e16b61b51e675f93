import { evidenceOf, tallyNow } from "../rollout/guard.ts";
import { activeRollout, type RolloutState } from "../rollout/rollout.ts";
import type { ChangeDetails } from "../stored/history.ts";
import type { Evidence } from "../stored/rollout.ts";
import type { Draft } from "./draft.ts";

/** Ends the active rollout, if there is one, and returns the details that history should record of it. */
export function endRollout(draft: Draft, state: RolloutState, found?: Evidence): ChangeDetails {
  const rollout = activeRollout(draft.state);
  if (!rollout) return {};
  const evidence = found ?? evidenceOf(rollout, tallyNow(draft.view, rollout));
  draft.update({ rollout: { ...rollout, state, suspicion: null, ended: { at: draft.facts.now, evidence } } });
  return { rollout: { id: rollout.id, buildId: rollout.buildId, state }, evidence };
}
