import type { Clock } from "./clock.ts";
import type { Database } from "./database.ts";
import { loadDeployments, refreshDeployment, type StampedDeployment } from "./load-deployment.ts";

/** Keeps one answer from D1 small. */
const MOST_AT_ONCE = 100;

type Read = (db: Database, deploymentName: string, known: StampedDeployment | undefined) => Promise<StampedDeployment>;

/**
 * Joins the reads of deployments that are asked for in one turn, since a request may make only 1,000 queries.
 * It holds promises, so it must not outlive the request that made it.
 */
export function jointRead(namespace: string, clock: Clock): Read {
  let gathering: { names: string[]; found: Promise<(name: string) => StampedDeployment> } | undefined;
  return async (db, deploymentName, known) => {
    if (!gathering || gathering.names.length === MOST_AT_ONCE) {
      const names: string[] = [];
      const found = Promise.resolve().then(async () => {
        gathering = undefined;
        if (names.length > 1) return loadDeployments(db, namespace, names, clock.now());
        const stored = await refreshDeployment(db, { namespace, deploymentName }, known, clock.now());
        return () => stored;
      });
      gathering = { names, found };
    }
    gathering.names.push(deploymentName);
    return (await gathering.found)(deploymentName);
  };
}
