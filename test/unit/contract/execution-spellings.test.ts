import { describe, expect, test } from "vitest";
import { spellExecution } from "../../../src/contract/execution.ts";
import { overrideField, parseOverride, spellOverride } from "../../../src/contract/override.ts";
import { executionOptions } from "../../../src/core/executions/config.ts";
import { play } from "../support/execution-scenario.ts";

const PINNED = "VERSIONING_BEHAVIOR_PINNED";
const AUTO = "VERSIONING_BEHAVIOR_AUTO_UPGRADE";
const on = (buildId) => ({ deploymentName: "d", buildId });
const pinnedTo = (buildId) => ({ pinned: { behavior: "PINNED_OVERRIDE_BEHAVIOR_PINNED", version: on(buildId) } });
const ONE_TIME = { oneTime: { targetDeploymentVersion: on("b") } };
const DEPRECATED = { behavior: PINNED, pinnedVersion: "d.b" };

describe("an override is answered in the spelling that was sent", () => {
  test.each([
    [{ pinned: { behavior: "Pinned" } }, pinnedTo("a")],
    [{ auto_upgrade: true }, { autoUpgrade: true }],
    [ONE_TIME, ONE_TIME],
    [{ behavior: "auto_upgrade" }, { behavior: AUTO }],
    ...["d.b", "d:b", "d/b"].map((pinnedVersion) => [{ behavior: "pinned", pinnedVersion }, DEPRECATED]),
    [
      { ...pinnedTo("b"), ...DEPRECATED },
      { ...pinnedTo("b"), ...DEPRECATED },
    ],
  ])("%j", (json, answer) => {
    const sent = overrideField.parse(json);
    const update = { type: "update", override: parseOverride(sent), patch: { set: {}, unset: [] } };
    const { override } = play("start x pinned").run("x", update).result;
    expect(spellOverride(override, sent)).toEqual(answer);
  });
});

describe("describe spells versioningInfo as Temporal does", () => {
  const onA = { version: "d.a", deploymentVersion: on("a"), revisionNumber: "1" };
  const onB = { version: "d.b", deploymentVersion: on("b"), revisionNumber: "2" };
  test.each([
    [
      "a transition",
      ["current b", "route x"],
      {
        behavior: AUTO,
        ...onA,
        versionTransition: { version: "d.b", deploymentVersion: on("b") },
        revisionNumber: "2",
      },
    ],
    ["a completed task", ["current b", "route x", "complete x b pinned"], { behavior: PINNED, ...onB }],
    ["a task that an unversioned worker completed", ["complete x unversioned"], {}],
    [
      "a pinned override, in both spellings",
      ["update x --override=pinned:b"],
      { behavior: AUTO, ...onA, versioningOverride: { ...pinnedTo("b"), ...DEPRECATED } },
    ],
    [
      "a one-time override",
      ["update x --override=oneTime:b"],
      { behavior: AUTO, ...onA, versioningOverride: ONE_TIME },
    ],
  ])("%s", (_, steps, versioningInfo) => {
    const namespace = play(["start x auto_upgrade", ...steps].join("\n"));
    const execution = namespace.executions.get("x");
    expect(spellExecution(execution, executionOptions(namespace, execution)).versioningInfo).toEqual(versioningInfo);
  });
});
