import { describe, expect, test } from "vitest";
import {
  checkNamespace,
  deletedWithOf,
  namespaceDeferral,
  ownDeferral,
  ownersFirst,
  ownershipAfter,
  prerequisiteDeferral,
  withVersions,
} from "../../../src/core/manifest/planning.ts";
import { readManifest } from "../../../src/manifest/read.ts";
import { play } from "../support/deployment-scenario.ts";

const read = (yaml) => readManifest(yaml, new Map());

describe("reasons to defer", () => {
  test("an unknown namespace", () => {
    expect(namespaceDeferral(read('{namespace: "${NS}", deployments: {d: {}}}'))).toEqual({
      reason: "PROVIDER_CONFIG_UNKNOWN",
      message: "The namespace is not known. Variable NS is not set.",
    });
    expect(namespaceDeferral(read("{namespace: n, deployments: {d: {}}}"))).toBeUndefined();
  });

  test("a deployment's unset variables, each named once", () => {
    const { deployments } = read(`deployments:
      d: {current: "\${A}", ramp: {build: "\${B}", percentage: 5, salt: "\${A}"}, options: {protect: "\${C}"}}
      e: {current: a}`);
    expect(deployments.map(ownDeferral)).toEqual([
      { reason: "RESOURCE_CONFIG_UNKNOWN", message: "Variables A, B, C are not set." },
      undefined,
    ]);
  });

  test("what an apply waits for", () => {
    expect(prerequisiteDeferral({ deferred: "Why." })).toEqual({ reason: "ABSENT_PREREQ", message: "Why." });
    expect(prerequisiteDeferral({})).toBeUndefined();
  });
});

test("a manifest that names a namespace is refused in any other", () => {
  const manifest = read("{namespace: n, deployments: {d: {}}}");
  expect(() => checkNamespace(manifest, "n")).not.toThrow();
  expect(() => checkNamespace(manifest, "other")).toThrow(
    expect.objectContaining({ remedy: [expect.objectContaining({ action: "USE_NAMESPACE" })] }),
  );
});

test("setVersions makes a build current with no ramp, and keeps a deployment's other settings", () => {
  const manifest = read("deployments: {d: {current: b, ramp: {build: c, percentage: 5}, deferSeconds: 9}}");
  expect(withVersions(manifest, Object.entries({ d: "a", e: null })).deployments).toMatchObject([
    { name: "d", current: "a", ramp: null, deferSeconds: 9 },
    { name: "e", current: null, ramp: null, planWhenDeferred: true },
  ]);
});

describe("owners go first", () => {
  function generations(yaml, script = "") {
    const manifest = read(yaml);
    const ownership = ownershipAfter(play(script).ownership, manifest);
    const nameOf = ({ name }) => `${name}<${deletedWithOf(ownership, name) ?? ""}`;
    return ownersFirst(manifest.deployments, ownership).map((specs) => specs.map(nameOf).join(" "));
  }
  const D_WITH_E = "create \n options {deletedWith: e}";

  test.each([
    [
      "named by the manifest",
      "deployments: {leaf: {options: {deletedWith: d}}, d: {options: {deletedWith: boss}}, boss: {}, free: {}}",
      "",
      ["boss< free<", "d<boss", "leaf<d"],
    ],
    ["already stored", "deployments: {d: {}, e: {}}", D_WITH_E, ["e<", "d<e"]],
    [
      "unless the manifest unsets them",
      "deployments: {d: {options: {unset: [deletedWith]}}, e: {}}",
      D_WITH_E,
      ["d< e<"],
    ],
    ["given to the namespace", "{options: {deletedWith: d}, deployments: {child: {}, d: {}}}", "", ["d<", "child<d"]],
    [
      "and a circle through the namespace's owner starts with that one",
      "{options: {deletedWith: d}, deployments: {e: {}, d: {options: {deletedWith: e}}}}",
      "",
      ["d<e", "e<d"],
    ],
  ])("%s", (_, yaml, script, expected) => {
    expect(generations(yaml, script)).toEqual(expected);
  });

  test("a manifest may not close a circle", () => {
    expect(() => generations("deployments: {e: {options: {deletedWith: d}}}", D_WITH_E)).toThrow("in a circle");
  });
});
