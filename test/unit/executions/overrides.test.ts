import { scenarios } from "../support/execution-scenario.ts";

scenarios({
  "an override wins; once cleared, the declared behaviour applies where a task last completed": `
    start x pinned
    update x --override=pinned:b
    route x   -> b OVERRIDE pinned epoch 2
    pins      -> x@b
    update x --override=none
    route x   -> a PINNED pinned epoch 3
    current b
    update x --override=autoUpgrade
    route x   -> b CURRENT auto_upgrade epoch 4
    pins      -> none
  `,
  "a one-time override lasts until a task completes on its target": `
    start x pinned
    update x --override=oneTime:b
    complete x a pinned
    route x        -> b OVERRIDE pinned epoch 2
    complete x b auto_upgrade
    versioning x   -> auto_upgrade on b, revision 1
    route x        -> a CURRENT auto_upgrade epoch 3
  `,
  "a pinned override outlasts completed tasks and changes of options, and ends a transition": `
    start x auto_upgrade
    current b
    route x
    update x --override=pinned:a
    versioning x   -> auto_upgrade on a, override pinned:a, revision 2
    complete x a auto_upgrade
    update x --set=protect:true
    route x        -> a OVERRIDE pinned epoch 3
  `,
  "a pinned override with no version means the present pin": `
    start x
    update x --override=pinned   -> NOT_PINNED
    problem                      -> Execution "x" is not pinned, so the override must name a version.
    complete x a pinned
    update x --override=pinned
    versioning x                 -> pinned on a, override pinned:a, revision 0
  `,
  "an override must name a version that has the execution's queue": `
    poll c --queue=mail
    start x --override=pinned:never        -> VERSION_LACKS_QUEUE
    problem                                -> Build "never" of deployment "d" is not registered on task queue "q".
    start x
    update x --override=oneTime:c          -> VERSION_LACKS_QUEUE
    update x --override=pinned:nowhere.a   -> VERSION_LACKS_QUEUE
    problem                                -> Build "a" of deployment "nowhere" is not registered on task queue "q".
  `,
  "a pin is deliberate only if the caller named its version": `
    start routed pinned
    deliberate   -> false
    continue routed
    deliberate   -> false
    start free --override=autoUpgrade
    deliberate   -> false
    start named --override=pinned:b
    deliberate   -> true
    complete routed b pinned
    deliberate   -> true
    update routed --override=oneTime:a
    deliberate   -> true
  `,
});
