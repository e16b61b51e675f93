import { utf8Length } from "../core/names.ts";
import { quote } from "../core/words.ts";
import { invalid, MANIFEST_LIMITS, type Scalar, type Tree, tooDeep, tooManyBytes } from "./tree.ts";

const step = (key: string): string => (/^\w{1,80}$/.test(key) ? `.${key}` : `[${quote(key.slice(0, 80))}]`);

export function treeOfObject(source: Record<string, unknown>): Tree {
  let bytes = 0;

  function charge(text: string): void {
    bytes += 1 + utf8Length(text);
    if (bytes > MANIFEST_LIMITS.bytes) throw tooManyBytes();
  }

  function scalar(text: string, form: Scalar["form"], place: string): Scalar {
    charge(text);
    return { kind: "scalar", text, form, place };
  }

  function convert(value: unknown, depth: number, place: string): Tree {
    if (depth > MANIFEST_LIMITS.depth) throw tooDeep({ place });
    if (typeof value === "string") return scalar(value, "quoted", place);
    if (value === null || Number.isSafeInteger(value)) return scalar(String(value), "plain", place);
    if (typeof value === "number" || typeof value === "boolean") return scalar(String(value), "respelt", place);
    if (typeof value !== "object") throw invalid({ place }, "this is not a JSON value");
    charge("");
    if (Array.isArray(value)) {
      return { kind: "list", items: value.map((item, index) => convert(item, depth + 1, `${place}[${index}]`)), place };
    }
    const entries = Object.entries(value)
      .filter(([, item]) => item !== undefined)
      .map(([name, item]) => {
        const key = scalar(name, "quoted", place + step(name));
        return { key, value: convert(item, depth + 1, key.place) };
      });
    return { kind: "mapping", entries, merged: [], place };
  }

  return convert(source, 0, "at $");
}
