import type { Command } from "commander";
import { promoted } from "../../core/routing/split.ts";
import { badUsage } from "../errors.ts";
import { addRoutingChange, changeRouting, type RoutingFlags } from "../routing-change.ts";
import { parseBuild, parseDeployment } from "../values.ts";

export function setCurrentCommand(program: Command): void {
  addRoutingChange(program, "set-current", "make a build the one that takes new work", [
    'set-current orders v2 --note "canary was healthy"',
    "set-current orders --unversioned",
  ])
    .argument("<deployment>", "the deployment's name", parseDeployment)
    .argument("[build]", "the build id", parseBuild)
    .option("--unversioned", "the unversioned workers, in place of a build")
    .action((name: string, build: string | undefined, flags: RoutingFlags & { unversioned?: true }) => {
      if (build === undefined && !flags.unversioned) {
        throw badUsage("The build id is missing. Give one, or pass --unversioned for the unversioned workers.");
      }
      if (build !== undefined && flags.unversioned) throw badUsage("Give a build id or --unversioned, not both.");
      return changeRouting(name, flags, {
        after: (before) => promoted(before, build ?? null),
        send: (handle, options) =>
          build === undefined ? handle.unsetCurrentVersion(options) : handle.setCurrentVersion(build, options),
      });
    });
}
