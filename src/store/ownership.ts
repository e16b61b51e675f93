import { and, eq, isNotNull, sql } from "drizzle-orm";
import type { Ownership } from "../core/deployment/dependants.ts";
import type { DeploymentAddress } from "../core/deployment/deployment.ts";
import type { Deferred } from "../core/stored/deployment.ts";
import type { Database } from "./database.ts";
import { atDeployment, existingIn } from "./load-deployment.ts";
import { deployments, namespaces, versions } from "./schema.ts";

export async function loadOwnership(db: Database, namespace: string): Promise<Ownership> {
  const owner = sql<string>`json_extract(${versions.options}, '$.deletedWith')`;
  const [heads, owned, [settings]] = await db.batch([
    db.select({ name: deployments.name, options: deployments.options }).from(deployments).where(existingIn(namespace)),
    db
      .selectDistinct({ deployment: versions.deployment, owner: owner.as("owner") })
      .from(versions)
      .where(and(eq(versions.namespace, namespace), isNotNull(owner))),
    db.select({ options: namespaces.options }).from(namespaces).where(eq(namespaces.name, namespace)),
  ]);
  return {
    deployments: new Map(heads.map(({ name, options }) => [name, options.deletedWith])),
    versions: owned,
    inherited: settings?.options.deletedWith ?? null,
  };
}

/** The state of a deployment's deferred change. If the deployment was deleted, it counts as dropped. */
export async function deferredState(db: Database, address: DeploymentAddress): Promise<Deferred["state"]> {
  const [row] = await db.select({ deferred: deployments.deferred }).from(deployments).where(atDeployment(address));
  return row?.deferred?.state ?? "DROPPED";
}
