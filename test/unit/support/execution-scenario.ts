// An execution scenario is a script of one step a line, played against `step()` in memory:
//
//   start x pinned   -> a CURRENT pinned epoch 1
//   current b
//   route x          -> a PINNED pinned epoch 1
//
// The first word is one of execution-commands.ts. What follows `->` is the step's whole output, or the reason of its
// refusal. A step with no `->` must not be refused. At first builds a and b poll queue q, and a is current.
import { parseArgs } from "node:util";
import { expect, test } from "vitest";
import { Refusal } from "../../../src/core/refusal.ts";
import { COMMANDS, FLAGS } from "./execution-commands.ts";
import { ExecutionNamespace } from "./execution-namespace.ts";

const OPENING = ["poll a b", "current a"];

function playLine(namespace, line) {
  const [text, expected] = line.split(/\s+-> /);
  const { positionals, values } = parseArgs({ args: text.split(/\s+/), options: FLAGS, allowPositionals: true });
  const [name, ...words] = positionals;
  if (!COMMANDS.has(name)) throw new Error(`There is no command ${name}`);
  let output;
  try {
    output = COMMANDS.get(name)(namespace, words, values);
  } catch (error) {
    if (!(error instanceof Refusal) || expected === undefined) throw error;
    namespace.refusal = error;
    output = error.reason;
  }
  if (expected !== undefined) expect(output).toBe(expected);
}

/** Plays a script, and returns the namespace as it left it. */
export function play(script) {
  const namespace = new ExecutionNamespace();
  for (const line of OPENING) playLine(namespace, line);
  const lines = script.split("\n").map((line) => line.trim());
  for (const [at, line] of lines.filter(Boolean).entries()) {
    try {
      playLine(namespace, line);
    } catch (error) {
      error.message = `step ${at + 1}, "${line.replace(/\s+/g, " ")}": ${error.message}`;
      throw error;
    }
  }
  return namespace;
}

/** Declares a test for each title and script. */
export function scenarios(scripts) {
  for (const [title, script] of Object.entries(scripts)) {
    test(title, () => {
      expect(script, "a scenario must expect something").toContain(" -> ");
      play(script);
    });
  }
}
