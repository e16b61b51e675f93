import { buildIdProblem, deploymentNameProblem, idProblem, taskQueueProblem } from "../core/names.ts";
import { checked } from "./settings.ts";

export const checkedBuild = (buildId: string): string => checked("The build id", buildId, buildIdProblem);

export const checkedDeployment = (name: string): string => checked("The deployment name", name, deploymentNameProblem);

export const deploymentPath = (name: string): string =>
  `worker-deployments/${encodeURIComponent(checkedDeployment(name))}`;

export const versionsPath = (name: string): string =>
  `worker-deployment-versions/${encodeURIComponent(checkedDeployment(name))}`;

export const versionPath = (name: string, buildId: string): string =>
  `${versionsPath(name)}/${encodeURIComponent(checkedBuild(buildId))}`;

export const itemPath = (collection: string, what: string, id: string): string =>
  `${collection}/${encodeURIComponent(checked(what, id, idProblem))}`;

export const queuePath = (name: string): string =>
  `task-queues/${encodeURIComponent(checked("The task queue", name, taskQueueProblem))}`;

/** Follows page tokens to the end. */
export async function* paged<Page extends { nextPageToken?: string }, Item>(
  fetchPage: (nextPageToken: string | undefined) => Promise<Page>,
  itemsOf: (page: Page) => Item[],
): AsyncGenerator<Item> {
  let nextPageToken: string | undefined;
  do {
    const page = await fetchPage(nextPageToken);
    yield* itemsOf(page);
    nextPageToken = page.nextPageToken;
  } while (nextPageToken);
}
