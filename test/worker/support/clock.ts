import { systemClock } from "../../../src/store/clock.ts";

function skippingClock() {
  let skipped = 0;
  return {
    ...systemClock,
    now: () => Date.now() + skipped,
    advance(ms) {
      skipped += ms;
    },
  };
}

/** Real time plus whatever a test has skipped. The edges and the objects of one test file share it. */
export const clock = skippingClock();

/** Goes back to real time, and undoes any method that a test file replaced. */
export const resetClock = () => Object.assign(clock, skippingClock());
