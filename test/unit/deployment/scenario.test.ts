import { expect, test } from "vitest";
import { play } from "../support/deployment-scenario.ts";

test.each([
  ["another output", "routing -> b", "expected 'a' to be 'b'"],
  ["a part of the output", "lanes -> a CURRENT", "expected 'a CURRENT, "],
  ["other text around a wildcard", "lanes -> ... DRAINED ...", "to be '... DRAINED ...'"],
  ["a refusal that it does not expect", "current b", "VERSION_NOT_FOUND (CHECK_NAME)"],
  ["a refusal that does not come", "current a -> NO_POLLERS ...", "expected 'no change'"],
  ["an unknown command", "curent a", "There is no command curent"],
  ["an unknown flag", "current a --force", "current takes no --force"],
])("a step fails by name on %s", (_, step, words) => {
  const playing = () => play(`poll a \n current a \n ${step}`);
  expect(playing).toThrow(`step 3, "${step}"`);
  expect(playing).toThrow(words);
});
