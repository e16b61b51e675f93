import { describe, expect, test } from "vitest";
import { WAIVERS } from "../../../src/core/remedy.ts";
import { failureRate, span, tellError } from "../../../src/dashboard/format.ts";
import { refusalOfOlderServer, refusalWith } from "../../support/refusals.ts";

test("spans and rates read as a person would say them", () => {
  expect([-3, 0.9, 59, 60, 3725, 86_405].map((seconds) => span(seconds))).toEqual([
    "0s",
    "0s",
    "59s",
    "1m",
    "1h 2m",
    "1d",
  ]);
  expect(failureRate({ succeeded: 0, failed: 0 })).toBe("–");
  expect(failureRate({ succeeded: 99_999, failed: 1 })).toBe("<0.1%");
});

describe("a refusal on the page", () => {
  const told = (problem, ...remedy) => tellError(refusalWith(problem, remedy));

  test.each(WAIVERS)("leaves out the waiver %s", (waiver) => {
    expect(told("No.", { action: "WAIT", advice: "Wait", waiver })).toBe("No. Wait.");
  });

  test("has the page's own words for an action", () => {
    expect(told("Stale.", { action: "READ_AGAIN", advice: "Send the new conflictToken" })).toBe("Stale. Try again.");
  });

  test("falls back on the advice of a newer server's action", () => {
    expect(told("Frozen.", { action: "THAW", advice: "Thaw it" })).toBe("Frozen. Thaw it.");
  });

  test("shows the message of an older server, which sends no remedy", () => {
    expect(tellError(refusalOfOlderServer("No poller. Start one."))).toBe("No poller. Start one.");
  });

  test("keeps a build that is named like a field of the API as typed", () => {
    const remedy = { action: "WAIT", advice: 'Wait until "skipDrainage" drains', waiver: "skipDrainage" };
    expect(told('Build "skipDrainage" is draining.', remedy)).toBe(
      'Build "skipDrainage" is draining. Wait until "skipDrainage" drains.',
    );
  });
});
