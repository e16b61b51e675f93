import { and, desc, eq, getTableColumns, lt, type SQL } from "drizzle-orm";
import type { DeploymentAddress } from "../core/deployment/deployment.ts";
import type { Change } from "../core/stored/history.ts";
import type { Database } from "./database.ts";
import { ofSubject } from "./journal.ts";
import { changes } from "./schema.ts";

const { sequence: _, stamp: __, namespace: ___, deployment: ____, revision, ...CHANGE } = getTableColumns(changes);

export const ofDeployment = ({ namespace, deploymentName }: DeploymentAddress): SQL | undefined =>
  ofSubject({ namespace, deployment: deploymentName });

export { CHANGE };

/** Newest first. */
export const listChanges = (
  db: Database,
  address: DeploymentAddress,
  before: number,
  limit: number,
): Promise<Change[]> =>
  db
    .select(CHANGE)
    .from(changes)
    .where(and(ofDeployment(address), lt(changes.number, before)))
    .orderBy(desc(changes.number))
    .limit(limit);

export async function changeNumbered(
  db: Database,
  address: DeploymentAddress,
  number: number,
): Promise<Change | undefined> {
  const [change] = await db
    .select(CHANGE)
    .from(changes)
    .where(and(ofDeployment(address), eq(changes.number, number)));
  return change;
}

/** Revisions start again when a deployment is made anew, so only changes after `since` count. */
export async function changeOfRevision(
  db: Database,
  address: DeploymentAddress,
  wanted: number,
  since: number,
): Promise<Change | undefined> {
  const found = await db
    .select(CHANGE)
    .from(changes)
    .where(and(ofDeployment(address), eq(revision, wanted)));
  return found.find(({ number }) => number > since);
}
