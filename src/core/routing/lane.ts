import { asBytes, fnv1a64 } from "../fnv.ts";
import type { TaskQueue, VersionId } from "../stored/values.ts";

const slug = (text: string, length: number): string =>
  text
    .replace(/[^A-Za-z0-9]+/g, "-")
    .replace(/^-/, "")
    .slice(0, length)
    .replace(/-$/, "")
    .toLowerCase();

/** The broker queue of one version of one task queue. Brokers hold tasks under these names, so they never change. */
export function laneOf(namespace: string, queue: TaskQueue, version: VersionId | null): string {
  if (version === null) return queue.name;
  const parts = [namespace, queue.name, queue.type, version.deploymentName, version.buildId];
  const hash = fnv1a64(parts.map((part) => `${asBytes(part).length}:${part}`).join(""));
  const lane = [slug(queue.name, 22), slug(version.buildId, 21), hash].filter(Boolean).join("-");
  return /^[a-z].*-/.test(lane) ? lane : `q-${lane}`;
}
