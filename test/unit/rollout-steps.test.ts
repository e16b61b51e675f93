import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { drawBar } from "../../src/cli/terminal/progress-bar.ts";
import { spellDuration } from "../../src/core/duration.ts";
import { DEFAULT_GUARD } from "../../src/core/rollout/rollout.ts";
import { readManifest } from "../../src/manifest/read.ts";

const rampOf = (lines, variables = {}) =>
  readManifest(
    `deployments:\n  a:\n    ramp:\n      build: b\n      ${lines.replaceAll("\n", "\n      ")}`,
    new Map(Object.entries(variables)),
  ).deployments[0].ramp;

const steps = [
  { percentage: 5, holdSeconds: 600 },
  { percentage: 25, holdSeconds: 3600 },
];

describe("steps in a manifest", () => {
  test.each([
    "steps: 5:10m,25:1h",
    'STEPS: "5%: 10M, 25 %:3600"\nguard: On',
    "steps: [5:10m, 25:1h]",
    "steps:\n- {percentage: 5%, holdSeconds: 600}\n- percentage: 25\n  hold_seconds: ${HOLD}\nguard: {}",
  ])("%j reads as the others", (lines) => {
    const rollout = { steps, guard: DEFAULT_GUARD };
    expect(rampOf(lines, { HOLD: "3600" })).toEqual({ build: "b", percentage: 5, rollout });
  });

  test("any steps read back from their text", () => {
    const step = fc.tuple(fc.integer({ min: 1, max: 400 }), fc.integer({ min: 0, max: 30 * 86_400_000 }));
    const property = fc.property(fc.array(step, { minLength: 1, maxLength: 50 }), (pairs) => {
      pairs.sort(([a], [b]) => a - b);
      const text = pairs.map(([quarters, ms]) => `${quarters / 4}:${spellDuration(ms)}`).join(",");
      const expected = pairs.map(([quarters, ms]) => ({ percentage: quarters / 4, holdSeconds: ms / 1000 }));
      expect(rampOf(`steps: ${text}`).rollout.steps).toEqual(expected);
    });
    fc.assert(property, { seed: 6 });
  });

  test("a guard is off, or fills in its defaults", () => {
    expect(rampOf("steps: 5:1m\nguard: false").rollout.guard).toBeNull();
    expect(rampOf("steps: 5:1m\nguard: {minTasks: 0}").rollout.guard).toEqual({ ...DEFAULT_GUARD, minTasks: 0 });
  });

  test("unset variables are all named", () => {
    expect(rampOf("steps: ${S}\nguard: {minTasks: ${N}}").rollout).toEqual({ unknown: ["S", "N"] });
  });

  test.each([
    ["steps: 5:1m\npercentage: 5", 'line 5: the ramp has both "percentage" and "steps"'],
    ["percentage: 5\nguard: true", 'line 6: a guard watches a rollout; give the ramp "steps"'],
    ["steps: 0,5:10m", 'and "0" is not'],
    ["steps:", "PERCENT:DURATION"],
    ["steps: []", "from 1 to 50 steps"],
    ["steps: [25:1m, 5:1m]", "rising order"],
    ["steps: 0:1m", "above 0"],
    ["steps: 101:1m", "at most 100"],
    ["steps: 5:31d", "at most 30d"],
    ["steps: [{percentage: 5}]", 'no "holdSeconds"'],
    ["steps: {percentage: 5}", "must be a list"],
    ["steps: 5:1m\nguard:", "must be true or false"],
    ["steps: 5:1m\nguard: {minTask: 1}", 'did you mean "minTasks"'],
    ["steps: 5:1m\nguard: {falseAlarmRate: 1}", 'falseAlarmRate "1"'],
  ])("%j is refused", (lines, message) => expect(() => rampOf(lines)).toThrow(message));
});

test("the bar stays text, on one line of the terminal", () => {
  let drawn = "";
  drawBar({ columns: 40, write: (text) => (drawn += text) }, 0.5, `\n${"漢".repeat(30)}`);
  expect(drawn).toBe(`\r\x1b[K[##########----------] \\u000a${"漢".repeat(5)}`);
});
