import { expect, test } from "vitest";
import { laneOf } from "../../../src/core/routing/lane.ts";
import { play, scenarios } from "../support/execution-scenario.ts";

scenarios({
  "pinned stays, auto-upgrade follows routing in every direction, and the epoch counts moves": `
    start pin pinned          -> a CURRENT pinned epoch 1
    start auto auto_upgrade   -> a CURRENT auto_upgrade epoch 1
    current b
    route pin                 -> a PINNED pinned epoch 1
    route auto                -> b CURRENT auto_upgrade epoch 2
    route auto                -> b CURRENT auto_upgrade epoch 2
    current a
    route pin                 -> a PINNED pinned epoch 1
    route auto                -> a CURRENT auto_upgrade epoch 3
    current unversioned
    route pin                 -> a PINNED pinned epoch 1
    route auto                -> unversioned CURRENT auto_upgrade epoch 4
    pins                      -> pin@a
  `,
  "a task shows as a transition until a worker completes it and declares the behaviour": `
    start x        -> a CURRENT undeclared epoch 1
    route x
    pins           -> none
    complete x a auto_upgrade
    current b
    route x
    versioning x   -> auto_upgrade on a, moving to b, revision 2
    complete x b pinned
    versioning x   -> pinned on b, revision 2
    pins           -> x@b
    complete x unversioned
    versioning x   -> undeclared on unversioned, revision 0
    pins           -> none
  `,
  "a transition ends if routing goes back before the task is completed": `
    start x auto_upgrade
    current b
    route x
    current a
    route x
    versioning x   -> auto_upgrade on a, revision 2
  `,
  "an execution that has only run unversioned has no versioning": `
    current unversioned
    start x pinned   -> unversioned CURRENT undeclared epoch 1
    complete x unversioned
    update x --override=none
    versioning x     -> none
  `,
  "a pin covers the other queues of its version, and no others": `
    poll a b --queue=mail
    poll b --queue=new
    poll b --type=activity
    start x pinned
    current b
    route x --queue=mail      -> a PINNED pinned epoch 1
    route x --queue=new       -> b CURRENT pinned epoch 1
    route x --type=activity   -> b CURRENT pinned epoch 1
    route x --queue=nobody    -> unversioned CURRENT pinned epoch 1
    route x                   -> a PINNED pinned epoch 1
  `,
  "a pin outlasts the deletion of its version, on every queue that it had": `
    poll a b --queue=mail
    start x pinned
    current b
    delete a
    route x                -> a PINNED pinned epoch 1
    route x --queue=mail   -> a PINNED pinned epoch 1
  `,
  "pins on a ramping build stay when the ramp is removed": `
    ramp b 25
    start order-1 pinned   -> a CURRENT pinned epoch 1
    start order-3 pinned   -> b RAMPING pinned epoch 1
    ramp none
    route order-3          -> b PINNED pinned epoch 1
    pins                   -> order-1@a order-3@b
  `,
  "defaultBehavior is inherited level by level, and a declared behaviour wins": `
    options namespace --set=defaultBehavior:pinned
    start namespace                        -> a CURRENT pinned epoch 1
    start declared auto_upgrade            -> a CURRENT auto_upgrade epoch 1
    start off --set=defaultBehavior:null   -> a CURRENT undeclared epoch 1
    options a --set=defaultBehavior:auto_upgrade
    start version                          -> a CURRENT auto_upgrade epoch 1
    option version defaultBehavior         -> auto_upgrade from version
    pins                                   -> namespace@a
  `,
  "a versioned worker must declare a behaviour, unless the execution or its options have one": `
    start x
    complete x a   -> INVALID_ARGUMENT
    problem        -> A versioned worker must declare a behavior. Send pinned or auto_upgrade.
    options deployment --set=defaultBehavior:pinned
    complete x a   -> pinned epoch 1
    complete x a auto_upgrade
    complete x a   -> auto_upgrade epoch 1
  `,
  "an id is open once at a time": `
    start x pinned
    current b
    start x                 -> ALREADY_EXISTS
    start x --useExisting   -> a PINNED pinned epoch 1
    close x
    close x
    pins                    -> none
    start x pinned          -> b CURRENT pinned epoch 1
  `,
  "an unknown or closed execution is not found, and never hashed afresh": `
    route x                  -> EXECUTION_NOT_FOUND
    complete x unversioned   -> EXECUTION_NOT_FOUND
    continue x               -> EXECUTION_NOT_FOUND
    update x                 -> EXECUTION_NOT_FOUND
    close x                  -> EXECUTION_NOT_FOUND
    problem                  -> Execution "x" is not known in this namespace. Check the id, or start it.
    start x pinned
    close x
    route x                  -> EXECUTION_NOT_FOUND
    complete x unversioned   -> EXECUTION_NOT_FOUND
    continue x               -> EXECUTION_NOT_FOUND
    update x                 -> EXECUTION_NOT_FOUND
    problem                  -> Execution "x" is closed. Check the id, or start it.
  `,
});

test("a pinned task goes to its version's lane, wherever routing has gone", () => {
  const { target } = play("start x pinned \n current b").run("x", { type: "route" }).result.placement;
  expect(target.lane).toBe(laneOf("n", { name: "q", type: "workflow" }, { deploymentName: "d", buildId: "a" }));
});
