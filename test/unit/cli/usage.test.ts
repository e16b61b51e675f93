import { expect, test } from "vitest";
import { runCommand } from "../../support/run-command.ts";

test.each([
  [["serve", "--port", "http"], "0 to 65535"],
  [["serve", "--port", "65536"], "0 to 65535"],
  [["serve", "--prot", "1"], "Did you mean --port?"],
  [["serve", "--data", ""], "Give a value"],
  [["demo", "--speed", "0"], "from 1 to 20"],
])("%j is bad usage", async (args, text) => {
  const { code, stdout, stderr } = await runCommand(args, { env: { NO_COLOR: "1" } });
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  expect(stderr).toMatch(/^error: [^\n]+\n$/);
  expect(stderr).toContain(text);
});
