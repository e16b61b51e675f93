import type { OptionsAnswer } from "../contract/options.ts";
import type { OptionKey, Options } from "../core/options.ts";
import type { CallOptions, Transport, WriteOptions } from "./transport.ts";

/** The options of a namespace, a deployment or a version. */
export class OptionsHandle {
  readonly #transport: Transport;
  readonly #path: string;

  constructor(transport: Transport, path: string) {
    this.#transport = transport;
    this.#path = path;
  }

  /** Each option in force here, and the level that it comes from. */
  async get(call: CallOptions = {}): Promise<OptionsAnswer["options"]> {
    return (await this.#transport.get<OptionsAnswer>(this.#path, call)).options;
  }

  /** Merges. `null` switches an inherited value off; `unset` goes back to inheriting. */
  async set(options: Options, write: WriteOptions & { unset?: OptionKey[] } = {}): Promise<OptionsAnswer["options"]> {
    return (await this.#transport.write<OptionsAnswer>("POST", this.#path, { ...write, options })).options;
  }
}
