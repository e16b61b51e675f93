import { describe } from "vitest";
import { scenarios } from "../support/deployment-scenario.ts";

const MISSING = "MISSING_TASK_QUEUES (START_WORKERS b or ignoreMissingTaskQueues)";

scenarios({
  "checks run in Temporal's order": `
    poll a b
    poll a --queue=extra
    current a
    manager boss --by=boss
    ramp a 0 --token=stale           -> STALE_CONFLICT_TOKEN (READ_AGAIN)
    ramp a 0                         -> RAMP_EQUALS_CURRENT (CHOOSE_ANOTHER)
    ramp unknown 0                   -> VERSION_NOT_FOUND (CHECK_NAME)
    ramp unknown 0 --allowNoPollers  -> MANAGED_BY_OTHER (USE_MANAGER_IDENTITY)
    ramp b 0 --by=boss               -> ${MISSING}
    versions                         -> b INACTIVE, a CURRENT
  `,
  "a manager guards routing and deleting a version, and anyone may take or clear the role": `
    poll a
    manager boss
    current a                    -> MANAGED_BY_OTHER (USE_MANAGER_IDENTITY)
    problem                      -> Deployment "d" is managed by "boss", and this request's identity is "ops".
    delete-version a             -> MANAGED_BY_OTHER (USE_MANAGER_IDENTITY)
    metadata a --remove=k        -> UPDATE_METADATA
    manager boss --token=stale   -> no change
    manager ana --token=stale    -> STALE_CONFLICT_TOKEN (READ_AGAIN)
    manager --by=anyone
    result previousManager       -> boss
    current a                    -> SET_CURRENT
  `,
  "requireLivePollers refuses a build whose pollers have gone": `
    poll a b
    leave b
    current b --requireLivePollers    -> NO_POLLERS (START_WORKERS b or requireLivePollers)
    ramp b 0 --requireLivePollers     -> NO_POLLERS (START_WORKERS b or requireLivePollers)
    current a --requireLivePollers
    last SET_CURRENT details.waived   -> none
    ramp b 10
    last SET_RAMP details.waived      -> allowNoPollers
    state routing.revision            -> 2
  `,
});

describe("the missing-queue guard", () => {
  /** Build a is current, and has also polled a queue that b lacks. */
  const lacking = (report = "") => `
    poll a b
    poll a --queue=nightly ${report}
    current a
  `;

  scenarios({
    "a queue is quiet only while a live poller reports that it is empty": `
      ${lacking()}
      current b             -> ${MISSING}
      problem               -> ... "nightly" has no live poller that reports its backlog.
      ramp b 0              -> ${MISSING}
      poll a --queue=nightly --backlog=a:0
      current b --dryRun    -> SET_CURRENT
      wait 2m
      current b             -> ${MISSING}
    `,
    "a queue of the same name and another type is another queue": `
      poll a b
      poll a --type=activity
      current a
      current b   -> ${MISSING}
      problem     -> ... "q" (activity) has no live poller ...
    `,
    "the flag, a change of percentage, and a change to or from unversioned all pass": `
      ${lacking("--backlog=a:3")}
      ramp b 5 --ignoreMissingTaskQueues   -> SET_RAMP
      last SET_RAMP details.waived         -> ignoreMissingTaskQueues
      ramp b 50                            -> SET_RAMP
      current b                            -> ${MISSING}
      problem                              -> ... "nightly" has a backlog.
      ramp unversioned 5                   -> SET_RAMP
      current unversioned                  -> SET_CURRENT
      current b                            -> SET_CURRENT
    `,
    "a queue that another deployment took over passes, but its polling is not enough": `
      ${lacking("--backlog=a:3")}
      poll x --in=e --queue=nightly
      current b   -> ${MISSING}
      current x --in=e
      current b   -> SET_CURRENT
    `,
  });

  for (const [work, report, repeated] of [
    ["a backlog", "--backlog=a:1", ""],
    ["a new outcome", "--succeeded=1", "--succeeded=1"],
  ]) {
    scenarios({
      [`${work} counts for idleQueueSeconds, as set when the change is asked for`]: `
        ${lacking(report)}
        wait 1m
        poll a --queue=nightly --backlog=a:0 ${repeated}
        current b            -> ${MISSING}
        problem              -> ... "nightly" had work within idleQueueSeconds.
        namespace-options {idleQueueSeconds: 61}
        current b            -> ${MISSING}
        namespace-options {idleQueueSeconds: 59}
        current b --dryRun   -> SET_CURRENT
        namespace-options {idleQueueSeconds: null}
        current b            -> ${MISSING}
      `,
    });
  }
});

describe("limits", () => {
  scenarios({
    "a namespace holds 1,000 deployments": `
      create --in=d[1..1000]
      create                   -> LIMIT_REACHED (MAKE_ROOM)
      poll a                   -> LIMIT_REACHED (MAKE_ROOM)
      delete --in=d1
      create                   -> CREATE_DEPLOYMENT
    `,
    "a version holds 1,000 queues": `
      poll a --queue=q[1..1000]
      poll a --queue=one-more   -> LIMIT_REACHED (MAKE_ROOM)
      problem                   -> Build "a" has 1000 task queues ...
      poll a --queue=q1000
    `,
    "a version holds 32 KiB of metadata": `
      poll a
      metadata a k=${"1".repeat(32 * 1024 - 1)}
      metadata a j=1              -> TOO_LARGE (CORRECT_REQUEST)
      metadata a j=1 --remove=k   -> UPDATE_METADATA
    `,
  });
});
