import { expect, onTestFinished, test, vi } from "vitest";
import { parseTime } from "../../../src/cli/time.ts";

test("a time may be given as so long ago", () => {
  vi.useFakeTimers({ now: new Date("2026-01-01T12:00:00Z"), toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
  expect(parseTime("1 hour 30 minutes ago")).toBe("2026-01-01T10:30:00.000Z");
});

test.each(["", "ago", "1767225600", "1 0m", "soon"])("the time %j is refused, with an example", (text) => {
  expect(() => parseTime(text)).toThrow("10m ago");
});
