import { isObject } from "../../../src/contract/message.ts";
import { BAD_ESCAPES, mutateString, mutateText, mutateValue, oddBytes, spellJson } from "./mutate.ts";
import type { Random } from "./random.ts";
import type { Route } from "./routes.ts";

export interface Draft {
  route: Route;
  params: Record<string, string>;
  input: unknown;
}

export interface Wire {
  method: string;
  target: string;
  headers: Record<string, string>;
  body: Buffer;
}

const LONGEST_WAIT_SECONDS = 0.01;
/** Past its own limit the runtime refuses a URL before Rampline sees it. */
const LONGEST_TARGET = 15_000;

/** Keeps polls short, and keeps the server from being given any address but the receiver's. */
export function harmless(value: unknown, receiverUrl: string, key = ""): unknown {
  if (Array.isArray(value)) return value.map((item) => harmless(item, receiverUrl, key));
  if (isObject(value)) {
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, harmless(item, receiverUrl, name)]));
  }
  if (/^wait_?seconds$/i.test(key) && Number(value) > 0 && Number(value) <= 25) return LONGEST_WAIT_SECONDS;
  if (typeof value !== "string" || value === receiverUrl) return value;
  // Nothing parses as a URL without a colon.
  return /url/i.test(key) || /:\/\/|127\.0/.test(value) ? value.replaceAll(":", ";") : value;
}

function encode(text: string): string {
  // A lone surrogate has no UTF-8 form, so it goes as the bytes that a careless encoder would give.
  return text.isWellFormed() ? encodeURIComponent(text) : `${encodeURIComponent(text.toWellFormed())}%ED%A0%80`;
}

const queryOf = (input: unknown): string =>
  Object.entries(isObject(input) ? input : {})
    .map(([name, value]) => `${encode(name)}=${encode(typeof value === "string" ? value : spellJson(value))}`)
    .join("&");

export function spell({ route, params, input }: Draft, receiverUrl: string, alsoInQuery?: unknown): Wire {
  const path = route.path.replace(/\{(\w+)\}/g, (_, name) => encode(params[name] ?? ""));
  const hasBody = route.method === "POST";
  const query = queryOf(harmless(hasBody ? alsoInQuery : input, receiverUrl));
  return {
    method: route.method,
    target: (query ? `${path}?${query}` : path).slice(0, LONGEST_TARGET),
    headers: {},
    body: Buffer.from(hasBody ? spellJson(harmless(input, receiverUrl)) : ""),
  };
}

function mutateWire(random: Random, wire: Wire): Wire {
  const { target, body } = wire;
  const at = 1 + random.below(target.length);
  const header = random.pick(["authorization", "content-type", "content-encoding", "accept", "accept-encoding"]);
  const headerValue = random.pick(["", "Bearer", "Bearer rl_", "bearer \xff", "gzip", "text/x; charset=utf-16"]);
  return random.pick<() => Wire>([
    () => ({ ...wire, target: target.slice(0, at) + random.pick(BAD_ESCAPES) + target.slice(at) }),
    () => ({ ...wire, target: target + random.pick(BAD_ESCAPES) }),
    () => ({ ...wire, body: oddBytes(random, body.toString()) }),
    () => ({ ...wire, body: body.length > 0 ? Buffer.from(mutateText(random, body.toString())) : body }),
    () => ({ ...wire, headers: { [header]: headerValue } }),
    () => ({ ...wire, method: random.pick(["PUT", "PATCH", "OPTIONS"]) }),
  ])();
}

export function spellMutated(random: Random, draft: Draft, receiverUrl: string): Wire {
  const names = Object.keys(draft.params);
  // A query's unknown fields are ignored, so a route that takes no input has only its URL to get wrong.
  const takesInput = Object.keys(draft.route.input.properties ?? {}).length > 0;
  const kind = random.fraction() * (takesInput ? 1 : 0.35);
  if (kind < 0.15 && names.length > 0) {
    const name = random.pick(names);
    const params = { ...draft.params, [name]: mutateString(random, draft.params[name] ?? "") };
    return spell({ ...draft, params }, receiverUrl);
  }
  if (kind < 0.2 && takesInput)
    return spell({ ...draft, input: mutateValue(random, draft.input) }, receiverUrl, draft.input);
  const plain = spell(draft, receiverUrl);
  // An edit to the bytes comes after `harmless`, so it must not be near an address or a wait.
  if (kind < 0.35 && !/url|127\.0|"cursor"/i.test(plain.target + plain.body)) return mutateWire(random, plain);
  let input = mutateValue(random, draft.input);
  while (random.chance(0.5)) input = mutateValue(random, input);
  return spell({ ...draft, input }, receiverUrl);
}
