import { createWorker } from "../../../src/http/worker.ts";
import { systemClock } from "../../../src/store/clock.ts";

const TOKEN = "admin-token";
const worker = createWorker(systemClock);

/**
 * Sends a request to the real routes, as the admin. It throws if they use a binding, so whatever they
 * answer has changed nothing. A path with no leading slash is inside a namespace, and a string body is sent as it is.
 */
export async function answerWithoutStorage(method, path, body) {
  const request = new Request(`http://edge${path.startsWith("/") ? "" : "/api/v1/namespaces/n/"}${path}`, {
    method,
    headers: { authorization: `Bearer ${TOKEN}` },
    body: typeof body === "string" ? body : JSON.stringify(body),
  });
  const used = [];
  const binding = (name) => new Proxy({}, { get: (_, method) => void used.push(`${name}.${String(method)}`) });
  const bindings = Object.fromEntries(["DB", "DEPLOYMENTS", "SHARDS", "NOTIFIER"].map((name) => [name, binding(name)]));
  const response = await worker.fetch(request, { ...bindings, RAMPLINE_TOKEN: TOKEN }, { waitUntil() {} });
  if (used.length > 0) throw new Error(`${method} ${path} reached storage: ${used.join(", ")}`);
  return { status: response.status, body: await response.json() };
}
