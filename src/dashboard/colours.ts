import { createContext } from "preact";
import type { BuildStatus } from "../client/index.ts";

const COLOUR_COUNT = 6;

/** Gives each build a colour, in order of age, which it keeps while the page is open. */
export class Palette {
  readonly #colours = new Map<string | null, number>();

  assign(newestFirst: readonly BuildStatus[]): void {
    const working = newestFirst.filter(({ share }) => share > 0);
    for (const { buildId, share } of newestFirst.toReversed()) {
      if (this.#colours.has(buildId)) continue;
      // Two builds that both take new work must not share a colour, even when the colours have wrapped around.
      const taken = share > 0 ? working.map((build) => this.#colours.get(build.buildId)) : [];
      let colour = this.#colours.size % COLOUR_COUNT;
      while (taken.includes(colour)) colour = (colour + 1) % COLOUR_COUNT;
      this.#colours.set(buildId, colour);
    }
  }

  /** A CSS custom property. The unversioned workers and deleted builds are grey. */
  variableOf(buildId: string | null): string {
    return `--build-${this.#colours.get(buildId) ?? "none"}`;
  }

  styleOf(buildId: string | null): Record<string, string> {
    return { "--build": `var(${this.variableOf(buildId)})` };
  }
}

export const Colours = createContext(new Palette());
