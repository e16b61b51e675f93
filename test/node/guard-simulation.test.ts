import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { likelihoodRatio } from "../../src/core/rollout/likelihood.ts";
import { measure } from "../support/guard-simulation.ts";
import { badUnderLoad, healthy, OUTAGES, steady } from "../support/guard-worlds.ts";

// These runs are enough to show a wrong threshold or a baseline that is ignored. The benchmark makes more.
describe("in a seeded simulation, the guard", () => {
  it("rolls back at most 2% of 200 healthy rollouts", () => {
    expect(measure(healthy(60, 50), 200).rolledBackShare).toBeLessThanOrEqual(0.02);
  });

  it.each([
    [0.05, 300],
    [0.2, 40],
    [1, 10],
  ])("stops a failure rate of %d within a median of %d tasks", (rate, most) => {
    expect(measure(steady(rate, 1000), 41).medianTasks).toBeLessThanOrEqual(most);
  });

  it.each(Object.keys(OUTAGES))("blames the canary for at most 1 in 50 shared outages %s", (name) => {
    expect(measure(OUTAGES[name], 50).rolledBackShare).toBeLessThanOrEqual(0.02);
  });

  it("stops a build that turns bad at a later step", () => {
    expect(measure(badUnderLoad, 20).medianTasks).toBeLessThanOrEqual(300 + 200);
  });
});

it("keeps the likelihood ratio a number that JSON can hold", () => {
  const count = fc.oneof(fc.nat(3), fc.maxSafeNat());
  const outcomes = fc.record({ succeeded: count, failed: count });
  const step = fc.record({
    canary: outcomes,
    baseline: outcomes,
    percentage: fc.constantFrom(0.01, 10, 100),
    ms: fc.integer({ min: -1, max: 60_000 }),
  });
  fc.assert(
    fc.property(fc.array(step, { minLength: 1, maxLength: 5 }), (steps) =>
      Number.isFinite(likelihoodRatio(steps, steps.length)),
    ),
    { seed: 1, numRuns: 500 },
  );
});
