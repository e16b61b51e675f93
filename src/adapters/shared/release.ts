import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { invalid } from "../../client/errors.ts";

/** The releases whose private keys and tables the adapters were read and tested against. */
export const TESTED = { bullmq: "6.9.0", "pg-boss": "10.4.2" };

type Library = keyof typeof TESTED;

const warned = new Set<Library>();

/** Reads package.json from disk, since a package's `exports` may hide it. `undefined` if not found, as in a bundle. */
function installedRelease(library: Library): string | undefined {
  for (const folder of import.meta.url ? (createRequire(import.meta.url).resolve.paths(library) ?? []) : []) {
    try {
      return String(JSON.parse(readFileSync(join(folder, library, "package.json"), "utf8")).version);
    } catch {
      // Not installed in this folder: try the next, as Node does.
    }
  }
  return undefined;
}

const partsOf = (release: string): number[] => release.split(".").map((part) => Number.parseInt(part, 10));

/**
 * Throws for an older release or another major one, and warns of a newer minor one. A peer dependency's range would
 * also stop a project with such a release from installing Rampline for its client alone.
 */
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
