import { readDuration } from "../duration.ts";
import type { RolloutStep } from "../stored/rollout.ts";
import { quote } from "../words.ts";
import { stepsProblem } from "./rollout.ts";

const STEP = /^(\d+(?:\.\d+)?|\.\d+) ?%? ?:(.*)$/;
const LONGEST_HOLD_MS = 30 * 86_400_000;

/** Reads `5:10m,25:1h`. Each problem is worded to follow the word "steps". */
export function readSteps(text: string, refuse: (problem: string) => never): RolloutStep[] {
  const steps = text.split(",").map((part) => {
    const [, share, hold = ""] = STEP.exec(part.trim()) ?? [];
    const [percentage, holdMs] = [Number(share), readDuration(hold)];
    if (holdMs === undefined) {
      return refuse(`must each be PERCENT:DURATION, as in 5:10m,25:1h, and ${quote(part.trim())} is not`);
    }
    if (percentage > 100) refuse("must each have a percentage of at most 100");
    if (holdMs > LONGEST_HOLD_MS) refuse("must each last at most 30d");
    return { percentage, holdSeconds: holdMs / 1000 };
  });
  const problem = stepsProblem(steps);
  return problem ? refuse(problem) : steps;
}
