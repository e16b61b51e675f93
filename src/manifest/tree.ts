import { LIMITS } from "../core/limits.ts";
import { Refusal } from "../core/refusal.ts";

export const MANIFEST_LIMITS = {
  bytes: 256 * 1024,
  aliases: 5000,
  /** Characters, with every alias written out. */
  expanded: 1024 * 1024,
  depth: 16,
  /** Characters in one value, with its variables filled in. */
  value: 4096,
  deployments: LIMITS.deploymentsPerNamespace,
} as const;

export interface Placed {
  /** "line 3" in text, and a path in an object. */
  place: string;
}

export interface Scalar extends Placed {
  kind: "scalar";
  text: string;
  /** `plain` has no quotes, so it may be a keyword. `respelt` was a fraction or a boolean before it reached us. */
  form: "plain" | "quoted" | "respelt";
}

export interface Entry {
  key: Scalar;
  value: Tree;
}

export interface Mapping extends Placed {
  kind: "mapping";
  entries: Entry[];
  /** What `<<` brings in. The earlier wins, and `entries` win over all. */
  merged: Mapping[];
}

export interface List extends Placed {
  kind: "list";
  items: Tree[];
}

/** A manifest's structure. Every scalar is still text, since only its key says how to read it. */
export type Tree = Scalar | Mapping | List;

export const isBlank = (tree: Tree): boolean => tree.kind === "scalar" && tree.form === "plain" && tree.text === "";

export const isNull = (tree: Tree): boolean =>
  tree.kind === "scalar" && tree.form === "plain" && /^(|~|null)$/i.test(tree.text);

export const invalid = ({ place }: Placed, problem: string): Refusal =>
  new Refusal("INVALID_MANIFEST", `Manifest, ${place}: ${problem}${problem.endsWith("?") ? "" : "."}`);

export const tooLarge = (problem: string): Refusal =>
  new Refusal(
    "TOO_LARGE",
    `The manifest ${problem}. Split it: deployments that a manifest does not name are left alone.`,
  );

export const tooManyBytes = (): Refusal => tooLarge(`is larger than ${MANIFEST_LIMITS.bytes / 1024} KiB`);

export const tooDeep = (at: Placed): Refusal =>
  invalid(at, `this nests more than ${MANIFEST_LIMITS.depth} levels deep; check the brackets, indentation and aliases`);
