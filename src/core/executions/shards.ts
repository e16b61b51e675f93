import { fingerprint32 } from "../routing/fingerprint.ts";

/** For a namespace's first execution. A namespace keeps the count that it began with. */
export const DEFAULT_SHARD_COUNT = 16;

export interface ShardAddress {
  namespace: string;
  shard: number;
}

export const shardOf = (id: string, shardCount: number): number => fingerprint32(id) % shardCount;

export const shardsOf = (namespace: string, shardCount: number | null): ShardAddress[] =>
  Array.from({ length: shardCount ?? 0 }, (_, shard) => ({ namespace, shard }));
