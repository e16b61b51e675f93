import { describe } from "vitest";
import { scenarios } from "../support/deployment-scenario.ts";

const WAITING_FOR_B = `
  poll a
  current a
  apply {current: b, deferSeconds: 60} --deferralAllowed --by=ci --note="release 7"
`;

const neverLands = (routing) => `
  state deferred.state   -> DROPPED
  poll b
  wait 2s
  routing                -> ${routing}
`;

describe("a pending change", () => {
  scenarios({
    "lands on its build's first poll, in the name of whoever asked": `
      ${WAITING_FOR_B}
      result applied.deferred    -> No live poller has build "b".
      wait 30s
      routing                    -> a
      poll b
      routing                    -> b
      state deferred.state       -> APPLIED
      last APPLY identity note   -> ci, release 7 (deferred, then carried out by the server)
    `,
    expires: `
      ${WAITING_FOR_B}
      wait 59s999ms
      state deferred.state      -> PENDING
      wait 1ms
      last DROP_DEFERRED note   -> It expired.
      ${neverLands("a")}
    `,
    "is left alone by the same manifest, and takes a new deferSeconds": `
      ${WAITING_FOR_B}
      apply {current: b, deferSeconds: 60} --deferralAllowed    -> no change
      apply {current: b, deferSeconds: 600} --deferralAllowed   -> DEFER
      wait 599s
      state deferred.state                                      -> PENDING
      wait 1s
      state deferred.state                                      -> DROPPED
    `,
    "can be cancelled, once": `
      ${WAITING_FOR_B}
      cancel-deferred   -> DROP_DEFERRED
      cancel-deferred   -> no change
      ${neverLands("a")}
    `,
    "is dropped when routing changes first": `
      ${WAITING_FOR_B}
      poll c
      ramp c 5   -> SET_RAMP, DROP_DEFERRED
      ${neverLands("a c@5")}
    `,
    "is dropped by a later manifest": `
      ${WAITING_FOR_B}
      apply {current: a}   -> DROP_DEFERRED
      ${neverLands("a")}
    `,
    "is dropped if a guard refuses it when it is due": `
      ${WAITING_FOR_B}
      manager boss
      poll b
      last DROP_DEFERRED note   -> Deployment "d" is managed by "boss" ...
      ${neverLands("a")}
    `,
    "is replaced by a later one": `
      ${WAITING_FOR_B}
      apply {current: c} --deferralAllowed
      poll b
      wait 2s
      routing   -> a
      poll c
      routing   -> c
    `,
    "waits for all of its build's queues": `
      ${WAITING_FOR_B}
      poll a --queue=other
      poll b
      wait 2s
      routing   -> a
      poll b --queue=other
      routing   -> b
    `,
    "lands when the build that it waits for is the current one, bound for the ramp": `
      poll a b
      current a
      leave a
      apply {current: b, ramp: {build: a, percentage: 5}} --deferralAllowed   -> DEFER
      wait 2s
      poll a
      routing                                                                 -> b a@5
    `,
  });
});

describe("deletedWith a deferred deployment", () => {
  const BOTH_DEFERRED = `
    apply {current: a} --deferralAllowed
    apply {current: a, options: {deletedWith: d}} --in=child --deferralAllowed --awaits=d
  `;

  for (const [when, early] of [
    ["before", "poll a --in=child"],
    ["after", ""],
  ]) {
    scenarios({
      [`lands after its owner, when its own build polls ${when} the apply`]: `
        ${early}
        ${BOTH_DEFERRED}
        poll a --in=child
        wait 2s
        routing --in=child   -> unversioned
        poll a
        routing              -> a
        wait 1500ms
        routing --in=child   -> a
      `,
    });
  }

  scenarios({
    "is dropped with its owner's change": `
      poll a --in=child
      ${BOTH_DEFERRED}
      result applied.deferred              -> It is deleted with "d", which is deferred.
      cancel-deferred
      wait 2s
      last DROP_DEFERRED note --in=child   -> The deferred change of "d" was dropped.
      routing --in=child                   -> unversioned
    `,
  });
});
