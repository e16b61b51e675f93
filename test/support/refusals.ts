import { errorOf } from "../../src/client/errors.ts";
import { tellRefusal } from "../../src/core/remedy.ts";

/** The client's error for an answer from before refusals had a `problem` and a `remedy`. */
export const refusalOfOlderServer = (message) => errorOf({ code: 9, reason: "NO_POLLERS", message });

/** The client's error for a guard's refusal. */
export const refusalWith = (problem, remedy) =>
  errorOf({ code: 9, reason: "NO_POLLERS", message: tellRefusal(problem, remedy), problem, remedy });
