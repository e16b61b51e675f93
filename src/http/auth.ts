import { LIMITS } from "../core/limits.ts";
import { Refusal } from "../core/refusal.ts";
import type { Principal } from "../core/roles.ts";
import { sha256 } from "../services/digest.ts";
import type { Access, Cached, EdgeCache } from "../store/edge-cache.ts";

export const KEY_PREFIX = "rl_";

const ADMIN: Principal = { name: "admin", role: "admin", namespace: null };

/** Takes the same time wherever the texts differ. */
function sameSecret(given: string, secret: string): boolean {
  let difference = given.length ^ secret.length;
  for (let at = 0; at < secret.length; at++) difference |= given.charCodeAt(at) ^ secret.charCodeAt(at);
  return difference === 0;
}

function tokenOf(request: Request): string | undefined {
  const header = request.headers.get("authorization");
  return header?.slice(0, 7).toLowerCase() === "bearer " ? header.slice(7).trim() : undefined;
}

const unauthenticated = (message: string): Refusal => new Refusal("UNAUTHENTICATED", message);

export class Authenticator {
  readonly #cache: EdgeCache;
  /** Tokens that matched a key, so that each is hashed once. The key itself is looked up every time. */
  readonly #hashes = new Map<string, string>();

  constructor(cache: EdgeCache) {
    this.#cache = cache;
  }

  /** The caller, if that can be told with no I/O. */
  warm(request: Request, adminToken: string | undefined): Principal | undefined {
    const token = tokenOf(request);
    if (!adminToken?.trim() || !token) return undefined;
    // A secret piped into wrangler often ends in a line break, which no header can carry.
    if (sameSecret(token, adminToken.trim())) return ADMIN;
    const hash = this.#hashes.get(token);
    return hash === undefined ? undefined : this.#cache.warmKeys()?.get(hash);
  }

  async identify(request: Request, adminToken: string | undefined, access: Access): Promise<Cached<Principal>> {
    const known = this.warm(request, adminToken);
    if (known) return { value: known, stale: false };
    if (!adminToken?.trim()) {
      throw unauthenticated("This server has no admin token, so it refuses everything. Set the RAMPLINE_TOKEN secret.");
    }
    const token = tokenOf(request);
    if (!token) throw unauthenticated('The request has no token. Send the header "Authorization: Bearer <token>".');
    const invalid = unauthenticated("The token is not valid. Check RAMPLINE_TOKEN, or ask an admin for a new key.");
    if (!token.startsWith(KEY_PREFIX)) throw invalid;
    const hash = this.#hashes.get(token) ?? (await sha256(token));
    const { value: keys, stale } = await this.#cache.keys(access);
    const key = keys.get(hash);
    if (!key) throw invalid;
    if (this.#hashes.size >= LIMITS.keys) this.#hashes.clear();
    this.#hashes.set(token, hash);
    return { value: key, stale };
  }
}
