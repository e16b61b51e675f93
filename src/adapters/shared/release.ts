import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { invalid } from "../../client/errors.ts";

/** The releases whose private keys and tables the adapters were read and tested against. */
export const TESTED = { bullmq: "6.9.0", "pg-boss": "10.4.2" };

type Library = keyof typeof TESTED;

const warned = new Set<Library>();

/** Reads the file itself, since a package's `exports` may hide it. In a bundle there may be nothing to read. */
function installedRelease(library: Library): string | undefined {
  for (const folder of import.meta.url ? (createRequire(import.meta.url).resolve.paths(library) ?? []) : []) {
    try {
      return String(JSON.parse(readFileSync(join(folder, library, "package.json"), "utf8")).version);
    } catch {
      // Node, too, goes on to the next folder.
    }
  }
  return undefined;
}

const partsOf = (release: string): number[] => release.split(".").map((part) => Number.parseInt(part, 10));

/** A peer range would do this, but would also keep the plain client out of a project with another release. */
export function checkRelease(library: Library, installed = installedRelease(library)): void {
  if (installed === undefined) return;
  const tested = TESTED[library];
  const [major, minor = 0, patch = 0] = partsOf(installed);
  const [testedMajor, testedMinor = 0, testedPatch = 0] = partsOf(tested);
  const advice = `rampline/${library} is tested with ${library} ${tested}, and this project has ${installed}. Install ${library}@${tested}.`;
  if (major !== testedMajor || (minor - testedMinor || patch - testedPatch) < 0) throw invalid(advice);
  if (minor === testedMinor || warned.has(library)) return;
  warned.add(library);
  process.emitWarning(advice, { code: "RAMPLINE_UNTESTED_RELEASE" });
}
