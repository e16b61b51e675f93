import type { PinCount, PinFilter } from "../core/executions/pins.ts";
import { type ShardAddress, shardsOf } from "../core/executions/shards.ts";
import { type Refusable, unwrap } from "../core/refusal.ts";
import { type Calls, type Env, shardStub } from "./env.ts";
import type { ExecutionShard } from "./shard/object.ts";

/** The shards of one namespace. A question to them all fails if any one does. */
export class AllShards {
  readonly #env: Env;
  readonly #addresses: ShardAddress[];

  constructor(env: Env, namespace: string, shardCount: number | null) {
    this.#env = env;
    this.#addresses = shardsOf(namespace, shardCount);
  }

  ask<T>(question: (shard: Calls<ExecutionShard>, address: ShardAddress) => Promise<Refusable<T>>): Promise<T[]> {
    return Promise.all(
      this.#addresses.map(async (address) => unwrap(await question(shardStub(this.#env, address), address))),
    );
  }

  async countPins(filter: PinFilter): Promise<PinCount[]> {
    return (await this.ask((shard, address) => shard.count(address, filter))).flat();
  }
}
