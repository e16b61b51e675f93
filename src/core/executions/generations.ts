import { Refusal } from "../refusal.ts";

const MOST_WAVES = 8;

/** Orders a batch of starts so that a child goes after a parent which the same batch starts. Gives indexes. */
export function wavesOf(starts: readonly { id: string; parentId?: string }[]): number[][] {
  const waves: number[][] = [];
  const waveOfId = new Map<string | undefined, number>();
  for (const [at, { id, parentId }] of starts.entries()) {
    const wave = Math.max((waveOfId.get(parentId) ?? -1) + 1, waveOfId.get(id) ?? 0);
    if (wave >= MOST_WAVES) {
      throw new Refusal(
        "INVALID_ARGUMENT",
        `This batch holds more than ${MOST_WAVES} generations of parents and children. Split it.`,
      );
    }
    waveOfId.set(id, wave);
    waves[wave] ??= [];
    waves[wave].push(at);
  }
  return waves;
}
