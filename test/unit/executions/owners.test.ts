import { expect, test } from "vitest";
import { checkOwner, inheritsOwnerAgain, MOST_OWNERS, tieKey } from "../../../src/core/executions/owners.ts";
import { scenarios } from "../support/execution-scenario.ts";

const chain = Array.from({ length: MOST_OWNERS }, (_, n) => `start link-${n + 1} --set=deletedWith:link-${n}`);

scenarios({
  "deletedWith comes from the parent alone": `
    options a --set=deletedWith:boss
    start root pinned
    option root deletedWith         -> null from default
    owner root                      -> none
    start parent --set=deletedWith:boss
    start child --parent=parent
    start grandchild --parent=child
    option grandchild deletedWith   -> boss from parent
    owner grandchild                -> boss
    start off --parent=parent --set=deletedWith:null
    owner off                       -> none
  `,
  "it follows a new owner, null and unset, and outlasts other changes": `
    start parent --set=deletedWith:boss
    start x --parent=parent --set=deletedWith:other
    owner x                -> other
    update x --set=deletedWith:third
    owner x                -> third
    update x --set=deletedWith:null
    owner x                -> none
    update x --unset=deletedWith
    option x deletedWith   -> boss from parent
    update x --set=protect:false
    continue x
    owner x                -> boss
    close x
    owner x                -> none
  `,
  "a cycle is refused, whether a start, a parent or an update would close it": `
    start self --set=deletedWith:self   -> DELETED_WITH_CYCLE
    start x --set=deletedWith:y
    start y --set=deletedWith:z
    start z --set=deletedWith:x         -> DELETED_WITH_CYCLE
    start z --parent=y                  -> DELETED_WITH_CYCLE
    update y --set=deletedWith:x        -> DELETED_WITH_CYCLE
    close y
    start z --set=deletedWith:x
    owner z                             -> x
  `,
  "a start that finds its execution open leaves the owner alone, and is not refused for it": `
    start x
    start x --useExisting --set=deletedWith:x
    owner x   -> none
  `,
  "a chain of owners has a limit, and a cycle of that length is still told as one": `
    ${chain.join("\n")}
    start next --set=deletedWith:link-${MOST_OWNERS}     -> LIMIT_REACHED
    start link-0 --set=deletedWith:link-${MOST_OWNERS}   -> DELETED_WITH_CYCLE
  `,
});

test("an owner that could not be read refuses the command, since it may hide a cycle", () => {
  const owners = new Map([["y", { refused: { reason: "STORAGE_UNAVAILABLE", message: "Its shard is down." } }]]);
  expect(() => checkOwner(owners, "x", "y")).toThrow("Its shard is down.");
});

test("only unsetting deletedWith needs the execution to be read first", () => {
  const unsetting = (key) => ({ type: "update", patch: { set: {}, unset: [key] } });
  const commands = [unsetting("deletedWith"), unsetting("protect"), { type: "close" }];
  expect(commands.map(inheritsOwnerAgain)).toEqual([true, false, false]);
});

test("ties to two runs of one owner have different keys, in their stored form", () => {
  expect([1, 2].map((watch) => tieKey({ owner: "boss", watch }))).toEqual(["1:boss", "2:boss"]);
});
