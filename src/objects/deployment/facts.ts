import type { Command } from "../../core/changes/command.ts";
import type { Facts } from "../../core/changes/draft.ts";
import { type Deployment, type DeploymentAddress, findVersion } from "../../core/deployment/deployment.ts";
import { pendingOf } from "../../core/deployment/desired-state.ts";
import { NamespaceTable } from "../../core/routing/namespace-table.ts";
import { currentClaim } from "../../core/routing/routing.ts";
import { queueKey } from "../../core/routing/task-queue.ts";
import type { NamespaceSettings } from "../../core/stored/server.ts";
import type { Database } from "../../store/database.ts";
import { changeNumbered, changeOfRevision } from "../../store/history.ts";
import { loadMetadata, loadRouted } from "../../store/load-deployment.ts";
import { deferredState, loadOwnership } from "../../store/ownership.ts";

/** Keys of the current version's queues that now follow another deployment. */
export async function takenOver(
  db: Database,
  namespace: string,
  state: Deployment,
  settings: NamespaceSettings,
): Promise<Set<string>> {
  const table = new NamespaceTable(namespace, settings, await loadRouted(db, namespace));
  const queues = findVersion(state, state.routing.current)?.queues ?? [];
  return new Set(
    queues.filter((queue) => currentClaim(table.claimsOn(queue))?.deploymentName !== state.name).map(queueKey),
  );
}

/** The facts that only some commands need, so that the rest do not pay for reading them. */
export async function lookUp(
  db: Database,
  address: DeploymentAddress,
  { state, settings }: { state: Deployment; settings: NamespaceSettings },
  command: Command,
): Promise<Partial<Facts>> {
  const { namespace } = address;
  const numbered = async (number = 0) => ({
    pastChange: number > 0 ? await changeNumbered(db, address, number) : undefined,
  });
  switch (command.type) {
    case "updateMetadata":
      return { metadata: (await loadMetadata(db, address, command.buildId)) ?? [] };
    case "setOptions":
      return command.patch.set.deletedWith ? { owners: (await loadOwnership(db, namespace)).deployments } : {};
    case "rollback":
      if (command.toRevision === undefined) return numbered(state.currentChanged?.change);
      return { pastChange: await changeOfRevision(db, address, command.toRevision, state.created?.change ?? 0) };
    case "apply":
      return numbered(Math.max(state.currentChanged?.change ?? 0, state.rampChanged?.change ?? 0));
    case "review": {
      const pending = pendingOf(state);
      if (!pending) return {};
      const awaited =
        pending.awaits === null ? undefined : await deferredState(db, { namespace, deploymentName: pending.awaits });
      return awaited === "PENDING"
        ? { awaited }
        : { awaited, takenOver: await takenOver(db, namespace, state, settings) };
    }
    default:
      return {};
  }
}
