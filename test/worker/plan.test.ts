import { abortAllDurableObjects } from "cloudflare:test";
import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { expectLogged } from "./support/logged.ts";
import { changed, manifestStage, reasons, variable } from "./support/manifests.ts";
import { eventually, refusal } from "./support/orders.ts";

const UNSET = variable("BUILD");
const ALLOWED = { deferralAllowed: true };
const owned = (current, deletedWith, more) => ({ current, options: { deletedWith }, ...more });
const B = { d: { current: "b" } };
const BOTH = { d: { current: "b" }, e: { current: "b" } };

async function onA(names = ["d"], options = {}, builds = ["a", "b", "c"]) {
  const s = manifestStage(options);
  for (const name of names) await s.workers(name, ...builds);
  await s.apply(Object.fromEntries(names.map((name) => [name, { current: "a" }])));
  return s;
}

/** Changes to deployment e fail while `outage.on` is set. */
async function withOutage() {
  const outage = { on: false };
  const isHit = ({ method, args }) => method === "change" && args[0].deploymentName === "e" && !args[1].dryRun;
  const around = (call, proceed) =>
    outage.on && isHit(call) ? Promise.reject(new Error("Network connection lost.")) : proceed();
  const s = await onA(["d", "e"], { around }, ["a", "b"]);
  expectLogged("Network connection lost");
  outage.on = true;
  return { s, outage };
}

describe("plan and apply", () => {
  it("apply does what plan said, a second plan is empty, and plan writes nothing", async () => {
    const spec = fc.record({
      builds: fc.shuffledSubarray(["a", "b", "c", "late"], { minLength: 1, maxLength: 2 }),
      percentage: fc.constantFrom(0, 0.5, 25, 100),
      salt: fc.constantFrom(undefined, "x", variable("SALT")),
      options: fc.constantFrom({}, { protect: true }, { unset: ["protect"] }, { keepDrainedSeconds: null }),
    });
    const deployments = fc
      .dictionary(fc.constantFrom("d", "e"), spec, { minKeys: 1 })
      .map((specs) =>
        Object.fromEntries(
          Object.entries(specs).map(([name, { builds, percentage, salt, options }]) => [
            name,
            { current: builds[0], ramp: builds[1] && { build: builds[1], percentage, salt }, options },
          ]),
        ),
      );
    const byHand = fc.constantFrom(["rollback", {}], ["set-current-version", { buildId: "c" }], undefined);
    const rounds = fc.array(fc.tuple(byHand, deployments, fc.boolean()), { minLength: 3, maxLength: 3 });
    const seen = { changes: 0, deferred: 0 };
    const property = fc.asyncProperty(rounds, async (rounds) => {
      const s = await onA(["d", "e"]);
      const written = async () =>
        (await Promise.all([s.history("d"), s.history("e")])).flat().filter(({ identity }) => identity === "ci");
      for (const [hand, manifest, isSaved] of rounds) {
        if (hand) await s.ok("POST", `worker-deployments/d/${hand[0]}`, { identity: "ops", ...hand[1] });
        const before = await written();
        const { plan, ...planned } = await s.plan(manifest, { deferralAllowed: true });
        expect(await written()).toEqual(before);
        const applied = await (isSaved ? s.ok("POST", "apply", { plan, identity: "ci" }) : s.defer(manifest));
        const said = (answer) => ({
          ...answer,
          deferred: answer.deferred.map(({ wouldBeStored, pending, ...rest }) => ({
            ...rest,
            pending: wouldBeStored || pending,
          })),
        });
        expect(said(applied)).toEqual(said(planned));
        for (const { deployment, after } of planned.changes) {
          const ramp = after.ramp ? ` ${after.ramp.buildId}@${after.ramp.percentage}` : "";
          expect(await s.split(deployment)).toBe(after.current && after.current + ramp);
        }
        expect(await s.plan(manifest, { deferralAllowed: true })).toMatchObject({ ...applied, changes: [] });
        for (const key of Object.keys(seen)) seen[key] += planned[key].length;
      }
    });
    await fc.assert(property, { seed: 5, numRuns: 3, endOnFailure: true });
    expect(Math.min(seen.changes, seen.deferred)).toBeGreaterThan(1);
  });

  it("shows drift and the pins that a change leaves behind", async () => {
    const s = await onA();
    await s.ramp("b", 100);
    await s.pin("o", { taskQueue: "d" });
    await s.ramp("b", 25, { note: "by hand" });
    expect((await s.plan({ d: { current: "a" } })).changes).toMatchObject([
      {
        after: { current: "a", ramp: null },
        movedPercentage: 25,
        taskQueues: [{ name: "d" }],
        pinned: [{ buildId: "b", openExecutions: 1 }],
        drift: { identity: "ops", note: "by hand" },
      },
    ]);
    await s.apply({ d: { current: "a" } });
    expect((await s.ok("GET", "task-queues/d")).versioningInfo).not.toHaveProperty("rampingVersion");
    expect(await s.next("o")).toBe("b");
  });

  it("previews going back to a build, with its dependants", async () => {
    const s = await onA(["d", "e"]);
    await s.apply({ d: { current: "b", ramp: { build: "c", percentage: 5 } }, e: { options: { deletedWith: "d" } } });
    expect((await s.ok("POST", "plan", { setVersions: { d: "a" } })).changes).toMatchObject([
      { deployment: "d", after: { current: "a", ramp: null }, movedPercentage: 100, dependants: ["e"] },
    ]);
    expect(await s.split()).toBe("b c@5");
  });

  it("gives the clean file's plan however the manifest was saved", async () => {
    const s = await onA();
    const clean = "deployments:\n  d:\n    current: a\n    ramp:\n      build: b\n      percentage: 10\n";
    const object = { deployments: { d: { current: "a", ramp: { build: "b", percentage: 10 } } } };
    const { changes } = await s.plan(null, { manifest: clean });
    expect(changes[0].movedPercentage).toBe(10);
    for (const manifest of [
      object,
      JSON.stringify(object, null, "\t"),
      `\uFEFF${clean}`,
      clean.replaceAll("\n", "\r\n"),
      clean.replaceAll("\n", "\r"),
      clean.replaceAll("\n", "  # why\n\n"),
      clean.replaceAll("  ", "    ").trimEnd(),
      clean.replace("10", "10%").replace("current", "Current"),
      clean.replace(": b", `: ${variable("BUILD")}`),
      `---\n${clean}...\n`,
    ]) {
      expect((await s.plan(null, { manifest, variables: { BUILD: "b" } })).changes).toEqual(changes);
    }
  });

  it("refuses bad input with 400, and changes nothing", async () => {
    const s = await onA();
    const cycle = { d: { options: { deletedWith: "e" } }, e: { options: { deletedWith: "d" } } };
    for (const fields of [
      ...[undefined, null, "", 5, [], "[", "\0", { namespace: "other" }].map((manifest) => ({ manifest })),
      { manifest: { deployments: cycle } },
      { manifest: { deployments: { d: { current: "b", ramp: { build: "b", percentage: 5 } } } } },
      { manifest: { deployments: { d: { ramp: { build: "b", percentage: 101 } } } } },
      ...[[1], { X: {} }, { X: 1.5 }].map((variables) => ({ variables })),
      ...[{ d: "" }, { "": "a" }, { d: null }, "d=a"].map((setVersions) => ({ setVersions })),
      { deferralAllowed: "maybe" },
      { plan: "x" },
    ]) {
      for (const route of ["plan", "apply"]) {
        const { status } = await s.api("POST", route, { manifest: { deployments: B }, ...fields });
        expect(status, `${route} ${JSON.stringify(fields)}`).toBe(400);
      }
    }
    expect(await s.split()).toBe("a");
  });
});

it("a build that a rollback holds comes with its remedy, and a saved plan cannot release it", async () => {
  const s = await onA();
  await s.apply(B);
  await s.rollback();
  const { changes, held } = await s.apply(B);
  expect([changes, held]).toMatchObject([
    [],
    [
      {
        deployment: "d",
        reason: "ROLLED_BACK",
        problem: expect.stringMatching(/"b" by "oncall".*this manifest\.$/),
        message: `${held[0].problem} Name another build, or set releaseHold.`,
        remedy: [{ action: "CHOOSE_ANOTHER", waiver: "releaseHold" }],
      },
    ],
  ]);
  const planned = await s.plan(B);
  expect(planned.held).toEqual(held);
  expect(refusal(await s.api("POST", "apply", { plan: planned.plan, releaseHold: true }))).toBe("400 INVALID_ARGUMENT");
  expect((await s.apply(B, { releaseHold: true })).held).toEqual([]);
  expect(await s.split()).toBe("b");
});

describe("a saved plan", () => {
  it("of the largest manifest can be applied", async () => {
    const s = await onA();
    const manifest = `deployments: {d: {current: b}}\n#`.padEnd(256 * 1024 - 1, " ");
    await s.ok("POST", "apply", { plan: (await s.plan(null, { manifest })).plan });
    expect(await s.split()).toBe("b");
  });

  it("is stale once any of its deployments has changed, and then applies nothing", async () => {
    const s = await onA(["d", "e"]);
    const { plan } = await s.plan(BOTH);
    await s.ramp("c", 5, { deployment: "e" });
    expect(refusal(await s.api("POST", "apply", { plan }))).toBe("400 STALE_PLAN");
    expect(await s.split()).toBe("a");
  });

  it("is refused when edited, cut or sent elsewhere, and applies once as it is", async () => {
    const s = await onA();
    const { plan } = await s.plan(B);
    const [body, sum] = plan.split(".");
    const edited = Buffer.from(Buffer.from(body, "base64url").toString().replace("%22b%22", "%22c%22")).toString(
      "base64url",
    );
    for (const bad of [`${edited}.${sum}`, edited, plan.slice(0, -1), plan.slice(9), "é"])
      expect(refusal(await s.api("POST", "apply", { plan: bad }))).toBe("400 INVALID_ARGUMENT");
    expect(refusal(await manifestStage().api("POST", "apply", { plan }))).toBe("400 INVALID_ARGUMENT");
    await s.ok("POST", "apply", { plan: `\uFEFF${plan}\r\n` });
    await s.rollback();
    expect(refusal(await s.api("POST", "apply", { plan }))).toBe("400 STALE_PLAN");
    expect(await s.split()).toBe("a");
  });
});

describe("a failure midway", () => {
  it.each(["manifest", "plan", "requestId"])("says what was applied, and the same %s finishes", async (way) => {
    const { s, outage } = await withOutage();
    const manifest = { deployments: BOTH };
    const body = {
      manifest: { manifest },
      plan: { plan: (await s.plan(BOTH)).plan },
      requestId: { manifest, requestId: "r" },
    }[way];
    const failed = await s.api("POST", "apply", body);
    expect(failed).toMatchObject({ status: 503, body: { applied: ["d"], stoppedAt: "e" } });
    expect(failed.body).toMatchObject({
      problem: expect.stringMatching(/^Apply stopped at "e"\..* Applied: "d"\.$/),
      message: `${failed.body.problem} Apply again to finish.`,
      remedy: [{ action: "RETRY" }, { action: "APPLY_AGAIN" }],
    });
    expect([await s.split("d"), await s.split("e")]).toEqual(["b", "a"]);
    outage.on = false;
    expect(changed(await s.ok("POST", "apply", body))).toEqual(way === "requestId" ? ["d", "e"] : ["e"]);
    expect(await s.split("e")).toBe("b");
  });

  it("names a change that was left pending", async () => {
    const { s } = await withOutage();
    const { body } = await s.tryApply({ ...BOTH, d: { current: "late" } }, { deferralAllowed: true });
    expect(body.message).toContain('Pending: "d".');
  });
});

it("answers a repeated requestId as at first, also at once, and refuses it for another manifest", async () => {
  // Neither twin stores its answer until both are ready to.
  const [waiting, bothReady] = [[], Promise.withResolvers()];
  async function around(call, proceed) {
    if (!call.sql?.some((text) => /^insert into "receipts"/i.test(text))) return proceed();
    if (waiting.push(call) === 2) bothReady.resolve();
    await bothReady.promise;
    return proceed();
  }
  const s = await onA(["d"], { around });
  const once = { requestId: "r" };
  const [first, twin] = await Promise.all([s.apply(B, once), s.apply(B, once)]);
  expect([changed(first), twin]).toEqual([["d"], first]);
  await s.setCurrent("c");
  expect(await s.apply(B, once)).toEqual(first);
  expect(refusal(await s.tryApply({ d: { current: "a" } }, once))).toBe("400 REQUEST_ID_REUSED");
  expect(await s.split()).toBe("c");
});

describe("a ready deployment, an unset variable and a build that has not polled", () => {
  const three = { ready: { current: "a" }, unset: { current: UNSET }, late: { current: "a" } };

  it("changes nothing without deferralAllowed", async () => {
    const s = manifestStage();
    await s.workers("ready", "a");
    const answer = await s.tryApply(three);
    expect([refusal(answer), answer.body.code]).toEqual(["400 DEFERRAL_NOT_ALLOWED", 9]);
    expect(answer.body.remedy).toMatchObject([{ action: "SUPPLY_MISSING", waiver: "deferralAllowed" }]);
    expect(answer.body.message).toMatch(/unset.*RESOURCE_CONFIG_UNKNOWN.*BUILD.*late.*ABSENT_PREREQ/);
    expect([await s.split("ready"), await s.history("late"), await s.history("unset")]).toEqual([null, [], []]);
  });

  it("changes the first, and the third lands on its first poll, after a restart", async () => {
    const s = manifestStage();
    await s.workers("ready", "a");
    const answer = await s.defer(three, { note: "release 7" });
    expect(changed(answer)).toEqual(["ready"]);
    expect(answer.deferred).toMatchObject([
      { reason: "RESOURCE_CONFIG_UNKNOWN", pending: false, proposed: { current: { unknown: ["BUILD"] } } },
      { reason: "ABSENT_PREREQ", pending: true, proposed: { current: "a" } },
    ]);
    expect([await s.split("ready"), await s.split("late")]).toEqual(["a", null]);
    await abortAllDurableObjects();
    await s.workers("late", "a");
    await eventually(() => s.split("late")).toBe("a");
    expect(await s.pending("late")).toBeNull();
    expect((await s.history("late"))[0]).toMatchObject({ identity: "ci", note: expect.stringContaining("release 7") });
  });
});

describe("reasons to defer", () => {
  const inUnknownNamespace = (deployments) => ({ ...ALLOWED, manifest: { namespace: variable("NS"), deployments } });

  it("looks nothing up for a deferred deployment", async () => {
    const calls = [];
    const s = manifestStage({ around: (call, proceed) => calls.push(call) && proceed() });
    const all = await s.apply(null, inUnknownNamespace({ d: { current: "a" }, e: { current: UNSET } }));
    expect(reasons(all)).toEqual({ d: "PROVIDER_CONFIG_UNKNOWN", e: "PROVIDER_CONFIG_UNKNOWN" });
    const some = await s.defer({ child: owned("a", "d"), d: { current: UNSET } });
    expect(reasons(some)).toEqual({ d: "RESOURCE_CONFIG_UNKNOWN", child: "ABSENT_PREREQ" });
    expect(some.deferred.filter(({ planned, pending }) => planned || pending)).toEqual([]);
    expect(calls.filter(({ to }) => to !== "DB")).toEqual([]);
  });

  it("plans as far as it can with planWhenDeferred, and its own reason wins", async () => {
    const s = manifestStage();
    for (const name of ["ready", "unset"]) await s.workers(name, "a");
    const planWhenDeferred = true;
    const answer = await s.apply(
      null,
      inUnknownNamespace({
        ready: { current: "a", planWhenDeferred },
        unset: { current: "a", ramp: { build: UNSET, percentage: 5 }, planWhenDeferred },
        late: { current: "a", planWhenDeferred },
      }),
    );
    expect(Object.values(reasons(answer))).toEqual([
      "PROVIDER_CONFIG_UNKNOWN",
      "RESOURCE_CONFIG_UNKNOWN",
      "ABSENT_PREREQ",
    ]);
    expect(answer.deferred.map(({ planned }) => planned.after.current)).toEqual(["a", "a", "a"]);
    expect(answer.deferred[2].planned.buildsWithoutPollers).toEqual(["a"]);
    expect([await s.split("ready"), await s.split("unset"), await s.history("late")]).toEqual([null, null, []]);
  });
});

describe("deletedWith a deferred deployment", () => {
  it("lands after its owner", async () => {
    const s = manifestStage();
    await s.workers("child", "a");
    const answer = await s.defer({ child: owned("a", "d"), d: { current: "a" } });
    expect(reasons(answer)).toEqual({ d: "ABSENT_PREREQ", child: "ABSENT_PREREQ" });
    await s.pass(2000, "child");
    expect([await s.split("child"), (await s.pending("child"))?.awaits]).toEqual([null, "d"]);
    await s.workers("d", "a");
    await eventually(() => s.split()).toBe("a");
    await s.pass(2000, "child");
    await eventually(() => s.split("child")).toBe("a");
  });

  it("is dropped with its owner's change", async () => {
    const s = manifestStage();
    await s.workers("child", "a");
    await s.defer({ child: owned("a", "d"), d: { current: "a" } });
    await s.ok("DELETE", "worker-deployments/d/deferred");
    await s.pass(2000, "child");
    await eventually(() => s.pending("child")).toBeNull();
    expect(await s.split("child")).toBeNull();
  });

  it("is dropped when its owner is deleted", async () => {
    const s = manifestStage();
    await s.workers("child", "a");
    await s.defer({ child: owned("a", "d"), d: { current: "a" } });
    await s.ok("DELETE", "worker-deployments/d");
    await s.pass(2000, "child");
    await eventually(() => s.pending("child")).toBeNull();
    expect(await s.split("child")).toBeNull();
  });

  it("counts an owner that the same manifest gives the namespace", async () => {
    const s = manifestStage();
    await s.workers("child", "a");
    const manifest = { options: { deletedWith: "d" }, deployments: { child: { current: "a" }, d: { current: "a" } } };
    expect(reasons(await s.plan(null, { ...ALLOWED, manifest }))).toEqual({
      d: "ABSENT_PREREQ",
      child: "ABSENT_PREREQ",
    });
  });
});

it("a pending change is described, named by a plan that would drop it, and can be cancelled once", async () => {
  const s = manifestStage();
  await s.defer({ d: { current: "b", deferSeconds: 600 } });
  const { createTime, expireTime, ...pending } = await s.pending();
  expect(pending).toMatchObject({ proposed: { current: "b" }, identity: "ci" });
  expect(Date.parse(expireTime) - Date.parse(createTime)).toBe(600_000);
  expect((await s.plan({ d: {} })).changes).toMatchObject([{ kinds: ["DROP_DEFERRED"] }]);
  for (const changed of [true, false]) {
    expect(await s.ok("DELETE", "worker-deployments/d/deferred")).toEqual({ changed });
  }
  expect(await s.pending()).toBeNull();
});
