import type { RedisClient, RedisQueueBackend } from "bullmq";
import { luaOf, type Replies, type ScriptName } from "./scripts.ts";

const definedScripts = new WeakMap<RedisClient, Set<ScriptName>>();

/** The keys that one task queue's lanes share in Redis, and the scripts that span them. */
export class Store {
  readonly taskQueue: string;
  /** A BullMQ queue that no build owns. It holds the job schedulers, and its name prefixes the shared keys. */
  readonly sideQueue: string;
  readonly #backend: RedisQueueBackend;
  readonly #prefix: string;

  constructor(taskQueue: string, backend: RedisQueueBackend, prefix = "bull") {
    this.taskQueue = taskQueue;
    this.sideQueue = `${taskQueue}.rampline`;
    this.#backend = backend;
    this.#prefix = `${prefix}:`;
  }

  keyOf(lane: string, name: string): string {
    return `${this.#prefix}${lane}:${name}`;
  }

  async run<Name extends ScriptName>(name: Name, ...args: (string | number)[]): Promise<Replies[Name]> {
    const client = await this.#backend.client;
    const names = definedScripts.get(client) ?? new Set();
    if (!names.has(name)) {
      client.defineCommand(`rampline:${name}`, { numberOfKeys: 1, lua: luaOf(name) });
      definedScripts.set(client, names.add(name));
    }
    return client.runCommand(`rampline:${name}`, [
      this.keyOf(this.sideQueue, ""),
      this.#prefix,
      this.taskQueue,
      ...args,
    ]);
  }
}
