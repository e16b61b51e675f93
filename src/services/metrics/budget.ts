/** Cloudflare's free plan lets one request make 1,000 calls to objects and D1. The rest is for keys and the list. */
export const SCRAPE_CALLS = 900;

export interface ScrapedNamespace {
  namespace: string;
  shardCount: number | null;
  deploymentNames: string[];
}

/** The first deployments that fit one scrape. Each costs a call, and so does each shard of its namespace, once. */
export function withinScrape(
  deployments: readonly { namespace: string; name: string; shardCount: number | null }[],
): ScrapedNamespace[] {
  const namespaces = new Map<string, ScrapedNamespace>();
  let calls = 0;
  for (const { namespace, name, shardCount } of deployments) {
    const known = namespaces.get(namespace);
    calls += 1 + (known ? 0 : (shardCount ?? 0));
    if (calls > SCRAPE_CALLS) break;
    if (known) known.deploymentNames.push(name);
    else namespaces.set(namespace, { namespace, shardCount, deploymentNames: [name] });
  }
  return [...namespaces.values()];
}
