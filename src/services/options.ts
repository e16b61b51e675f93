import type { OptionKey, OptionsPatch } from "../core/options.ts";
import { deploymentStub } from "../objects/env.ts";
import { openDatabase } from "../store/database.ts";
import { deploymentsWithDrained } from "../store/load-deployment.ts";
import type { Edge } from "./edge.ts";
import { allShards } from "./executions/shards.ts";

/** Keeps one request within the limit on calls. The rest find out at their daily look. */
const MOST_DEPLOYMENTS = 500;

const CLEAN_UP_OPTIONS: OptionKey[] = ["keepDrainedSeconds", "pollerTtlSeconds", "protect"];

const touches = ({ set, unset }: OptionsPatch, key: OptionKey): boolean => key in set || unset.includes(key);

/** Tells the objects whose alarms rest on options that have changed. The change stands even if this fails. */
export async function reviewDeadlines(edge: Edge, namespace: string, patch: OptionsPatch): Promise<void> {
  const tellShards = async () => (await allShards(edge, namespace)).ask((shard, at) => shard.review(at));
  const tellDeployments = async () => {
    const names = await deploymentsWithDrained(openDatabase(edge.env.DB), namespace, MOST_DEPLOYMENTS);
    const addresses = names.map((deploymentName) => ({ namespace, deploymentName }));
    await Promise.allSettled(addresses.map((address) => deploymentStub(edge.env, address).review(address)));
  };
  await Promise.allSettled([
    touches(patch, "executionTtlSeconds") && tellShards(),
    CLEAN_UP_OPTIONS.some((key) => touches(patch, key)) && tellDeployments(),
  ]);
}
