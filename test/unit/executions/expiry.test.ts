import { scenarios } from "../support/execution-scenario.ts";

scenarios({
  "a time to live counts from the last call, and an execution's own wins": `
    options namespace --set=executionTtlSeconds:10
    start silent pinned
    start busy pinned
    start exempt pinned --set=executionTtlSeconds:null
    start longer pinned --set=executionTtlSeconds:30
    pass 9s
    route busy
    due silent   -> 1s
    due busy     -> 10s
    due exempt   -> never
    due longer   -> 21s
  `,
  "set later at any level, it counts from the last call, and the innermost level wins": `
    start x pinned
    pass 50s
    due x   -> never
    options namespace --set=executionTtlSeconds:60
    due x   -> 10s
    options deployment --set=executionTtlSeconds:70
    due x   -> 20s
    options a --set=executionTtlSeconds:80
    options b --set=executionTtlSeconds:90
    due x   -> 30s
  `,
  "once lifted, it expires nothing": `
    options namespace --set=executionTtlSeconds:10
    start x pinned
    options namespace --unset=executionTtlSeconds
    due x   -> never
  `,
  "an unversioned execution takes the namespace's": `
    options namespace --set=executionTtlSeconds:10
    options deployment --set=executionTtlSeconds:20
    current unversioned
    start x
    due x   -> 10s
  `,
  "an expired execution holds no build and is not routed, and a close leaves it expired": `
    start x pinned
    expire x
    pins       -> none
    route x    -> EXECUTION_NOT_FOUND
    problem    -> Execution "x" is expired. Check the id, or start it.
    close x
    status x   -> EXPIRED
  `,
  "a closed execution is kept for a day from its first close": `
    start x --set=executionTtlSeconds:10
    pass 5s
    close x
    due x   -> 86400s
    pass 400s
    close x
    due x   -> 86000s
  `,
});
