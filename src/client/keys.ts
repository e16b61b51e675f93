import type { NewKeyAnswer, WireKey } from "../contract/keys.ts";
import type { Role } from "../core/roles.ts";
import { itemPath } from "./paths.ts";
import type { CallOptions, Transport, WriteOptions } from "./transport.ts";

const KEYS_PATH = "/api/v1/keys";

/** API keys. These calls need an admin. */
export class Keys {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Only this answer holds the token. With no `namespace`, the key is valid in every namespace. */
  create(key: WriteOptions & { name: string; role: Role; namespace?: string }): Promise<NewKeyAnswer> {
    return this.#transport.write("POST", KEYS_PATH, key);
  }

  async list(call: CallOptions = {}): Promise<WireKey[]> {
    return (await this.#transport.get<{ keys: WireKey[] }>(KEYS_PATH, call)).keys;
  }

  async revoke(id: string, write: WriteOptions & { dryRun?: boolean } = {}): Promise<void> {
    await this.#transport.write("DELETE", itemPath(KEYS_PATH, "The key's id", id), write);
  }
}
