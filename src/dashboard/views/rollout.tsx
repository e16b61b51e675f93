import type { VNode } from "preact";
import { useContext } from "preact/hooks";
import type { WireRollout } from "../../client/index.ts";
import { percent } from "../../contract/wording.ts";
import { tasksOf } from "../../core/rollout/likelihood.ts";
import { type Propose, steer } from "../actions.ts";
import { Colours } from "../colours.ts";
import { count, failureRate, plainName, secondsBetween, span } from "../format.ts";
import { ActionButton, Build, Card } from "./parts.tsx";

const TONES: Record<WireRollout["state"], string> = {
  RUNNING: "ramping",
  PAUSED: "warn",
  COMPLETED: "good",
  ROLLED_BACK: "bad",
  ABORTED: "warn",
  SUPERSEDED: "",
};

export function Evidence({ rollout: { buildId, baselineBuildId, evidence } }: { rollout: WireRollout }): VNode {
  const sides = [
    { id: buildId, outcomes: evidence.canary },
    { id: baselineBuildId, outcomes: evidence.baseline },
  ];
  return (
    <dl class="evidence">
      {sides.map(({ id, outcomes }) => (
        <div key={id}>
          <dt>
            <Build id={id} />
          </dt>
          <dd class="figure">{failureRate(outcomes)}</dd>
          <dd class="muted small">
            {count(outcomes.failed)} of {count(tasksOf(outcomes))} failed
          </dd>
        </div>
      ))}
    </dl>
  );
}

function partDone({ state, step, steps, stepSecondsLeft }: WireRollout, at: number): number {
  if (state === "COMPLETED" || at < step) return 1;
  const hold = steps[at]?.holdSeconds;
  return at > step ? 0 : hold ? 1 - stepSecondsLeft / hold : 1;
}

function tellProgress({ step, steps, stepSecondsLeft, waitingFor, endTime, state }: WireRollout, now: string): string {
  const where = `${step + 1} of ${steps.length}`;
  if (endTime) return `Ended ${span(secondsBetween(endTime, now))} ago, at step ${where}.`;
  const left = stepSecondsLeft > 0 ? `, ${span(Math.ceil(stepSecondsLeft))} left` : "";
  const wait = waitingFor ? ` Waiting for ${waitingFor}.` : "";
  return `Step ${where}${left}.${state === "PAUSED" ? " Its clock is stopped." : ""}${wait}`;
}

export function Rollout({ rollout, now, propose }: { rollout: WireRollout; now: string; propose: Propose }): VNode {
  const { state, buildId, steps, step, guard, endTime } = rollout;
  const isActive = endTime === undefined;
  const controls = isActive && (
    <div class="buttons">
      <ActionButton action={steer(state === "PAUSED" ? "resume" : "pause", buildId)} propose={propose} />
      <ActionButton action={steer("promote", buildId)} propose={propose} />
      <ActionButton action={steer("abort", buildId)} propose={propose} />
    </div>
  );
  return (
    <Card title={isActive ? "Rollout" : "Last rollout"} aside={controls}>
      <div class="rollout">
        <div class="stack">
          <p>
            <Build id={buildId} /> <span class={`tag ${TONES[state]}`}>{plainName(state)}</span>{" "}
            <span class="muted progress">
              {tellProgress(rollout, now)}
              {isActive && !guard && " The guard is off."}
            </span>
          </p>
          <ol class="steps" style={useContext(Colours).styleOf(buildId)}>
            {steps.map(({ percentage, holdSeconds }, at) => (
              <li
                key={at}
                aria-current={isActive && at === step ? "step" : undefined}
                class={state === "ROLLED_BACK" && at === step ? "stopped" : ""}
                style={{ "--done": `${100 * partDone(rollout, at)}%` }}
              >
                <b>{percent(percentage)}</b> <span class="muted small">{span(holdSeconds)}</span>
              </li>
            ))}
          </ol>
        </div>
        {isActive && <Evidence rollout={rollout} />}
      </div>
    </Card>
  );
}
