import * as field from "../contract/fields.ts";
import type { Command, RoutingGuards } from "../core/changes/command.ts";
import type { ChangeResult } from "../core/changes/decide.ts";
import type { DeploymentAddress } from "../core/deployment/deployment.ts";
import { changeDeployment } from "../services/deployments.ts";
import type { Call } from "./operation.ts";

export const NAMESPACE_PATH = "/api/v1/namespaces/{namespace}";
export const DEPLOYMENT_PATH = `${NAMESPACE_PATH}/worker-deployments/{name}`;
export const QUEUE_PATH = `${NAMESPACE_PATH}/task-queues/{queue}`;
export const EXECUTIONS_PATH = `${NAMESPACE_PATH}/executions`;
export const VERSIONS_PATH = `${NAMESPACE_PATH}/worker-deployment-versions/{name}`;
export const VERSION_PATH = `${VERSIONS_PATH}/{buildId}`;

export const IN_NAMESPACE = { namespace: field.namespace };
export const AT_DEPLOYMENT = { ...IN_NAMESPACE, name: field.deploymentName };
export const AT_VERSION = { ...AT_DEPLOYMENT, buildId: field.buildId };
export const AT_QUEUE = { ...IN_NAMESPACE, queue: field.taskQueue };

interface Named {
  namespace: string;
  name: string;
}

export const addressOf = ({ namespace, name }: Named): DeploymentAddress => ({ namespace, deploymentName: name });

/** Hands a command to the deployment's object. */
export async function sendCommand(call: Call<Named, object>, command: Command, dryRun = false): Promise<ChangeResult> {
  return changeDeployment(call, addressOf(call.params), { ...(await call.write()), command, dryRun });
}

export function guardsOf(input: RoutingGuards): RoutingGuards {
  const { conflictToken, ignoreMissingTaskQueues, allowNoPollers, requireLivePollers } = input;
  return { conflictToken, ignoreMissingTaskQueues, allowNoPollers, requireLivePollers };
}
