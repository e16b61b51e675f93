import { Refusal } from "../refusal.ts";

const MOST_GENERATIONS = 8;

/** Orders a batch of starts so that a child goes after a parent which the same batch starts. Gives indexes. */
export function generationsOf(starts: readonly { id: string; parentId?: string }[]): number[][] {
  const generations: number[][] = [];
  const generationOfId = new Map<string | undefined, number>();
  for (const [at, { id, parentId }] of starts.entries()) {
    const generation = Math.max((generationOfId.get(parentId) ?? -1) + 1, generationOfId.get(id) ?? 0);
    if (generation >= MOST_GENERATIONS) {
      throw new Refusal(
        "INVALID_ARGUMENT",
        `This batch holds more than ${MOST_GENERATIONS} generations of parents and children. Split it.`,
      );
    }
    generationOfId.set(id, generation);
    generations[generation] ??= [];
    generations[generation].push(at);
  }
  return generations;
}
