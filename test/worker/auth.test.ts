import { env } from "cloudflare:workers";
import { describe, expect, test } from "vitest";
import { sha256 } from "../../src/services/digest.ts";
import { stage } from "./support/stage.ts";

const ROLES = ["reader", "worker", "deployer", "admin"];
const KEYS = "/api/v1/keys";
const OPEN = ["/", "/healthz", "/openapi.json"];

const document = (await stage().api("GET", "/openapi.json", undefined, "")).body;
const operations = Object.entries(document.paths)
  .filter(([path]) => !OPEN.includes(path))
  .flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, spec]) => ({ ...spec, method: method.toUpperCase(), path })),
  );
const byId = (id) => operations.find(({ operationId }) => operationId === id);

/** The role that an operation should need, worked out without looking at what it declares. */
function expectedRole({ method, path }) {
  if (path.startsWith(KEYS) || /^\/api\/v1\/(webhooks|backup)/.test(path)) return "admin";
  if (method === "GET" || /\/task-queues\/\{queue\}\/route(-batch)?$|\/plan$/.test(path)) return "reader";
  return /\/(poll|leave)$|\/executions\/(?!move$)/.test(path) ? "worker" : "deployer";
}

const newKey = (role, namespace) => stage().ok("POST", KEYS, { name: `${role}-key`, role, namespace });
const changeCount = () => env.DB.prepare("SELECT count(*) AS n FROM changes").first("n");

describe.each(operations.map((operation) => [operation.operationId, operation]))("%s", (_, operation) => {
  const { method, path, "x-role": role } = operation;
  const namespace = `home-${operation.operationId}`;
  const url = path.replace("{namespace}", namespace).replace(/\{\w+\}/g, "x");
  const call = (edge, token) =>
    edge.api(
      method,
      method === "GET" ? `${url}?taskId=1${path === "/metrics" ? `&namespace=${namespace}` : ""}` : url,
      undefined,
      token,
    );

  test("declares the role that its kind of route needs", () => {
    expect(role).toBe(expectedRole(operation));
    expect(operation.security).toEqual([{ bearer: [] }]);
  });

  test("refuses all but a strong enough key for its namespace, on a cold edge and a warm one", async () => {
    const inNamespace = path.includes("{namespace}") || path === "/metrics";
    const revoked = await newKey("admin");
    await stage().ok("DELETE", `${KEYS}/${revoked.id}`);
    const invalid = ["", "wrong", `${env.RAMPLINE_TOKEN}x`, env.RAMPLINE_TOKEN.slice(0, -1), "rl_0", revoked.token];
    const denied = [await newKey("admin", inNamespace ? `${namespace}2` : namespace)];
    for (const weaker of ROLES.slice(0, ROLES.indexOf(role))) denied.push(await newKey(weaker));
    const allowed = await newKey(role, inNamespace ? namespace : undefined);

    const edge = stage({ namespace });
    async function expectRefusals() {
      const before = await changeCount();
      for (const token of invalid) {
        const { status, body, headers } = await call(edge, token);
        expect([status, body.code, body.reason]).toEqual([401, 16, "UNAUTHENTICATED"]);
        expect(headers.get("www-authenticate")).toBe("Bearer");
      }
      for (const { token, name } of denied) {
        const { status, body } = await call(edge, token);
        expect([status, body.code, body.reason]).toEqual([403, 7, "PERMISSION_DENIED"]);
        expect(body.message).toContain(name);
      }
      expect(await changeCount()).toBe(before);
    }
    await expectRefusals();
    // The request is empty, so it may be refused for that, but not for its key.
    expect([200, 400, 404]).toContain((await call(edge, allowed.token)).status);
    await expectRefusals();
  });

  test("refuses everyone while no admin token is configured", async () => {
    const { token: key } = await newKey("admin");
    for (const RAMPLINE_TOKEN of [undefined, "", " \n"]) {
      const edge = stage({ bindings: { RAMPLINE_TOKEN } });
      for (const token of ["", " ", "undefined", env.RAMPLINE_TOKEN, key]) {
        expect((await call(edge, token)).status, JSON.stringify([RAMPLINE_TOKEN, token])).toBe(401);
      }
    }
  });
});

test("the health check needs no token, but an unknown API route does", async () => {
  const s = stage({ token: "" });
  expect(await s.ok("GET", "/healthz")).toEqual({ status: "ok" });
  expect((await s.api("GET", "no-such-route")).status).toBe(401);
});

describe("keys", () => {
  test("a token is shown once: a repeat, the list and the database lack it", async () => {
    const s = stage();
    const request = { name: "ci", role: "Deployer", namespace: s.namespace, requestId: "once" };
    const { token, ...key } = await s.ok("POST", KEYS, request);
    expect(token).toMatch(/^rl_[0-9a-f]{64}$/);
    expect(key).toMatchObject({ name: "ci", role: "deployer", namespace: s.namespace });
    expect(await s.ok("POST", KEYS, request)).toEqual(key);
    expect((await s.api("POST", KEYS, { ...request, role: "admin" })).body.reason).toBe("REQUEST_ID_REUSED");
    expect((await s.ok("GET", KEYS)).keys.filter(({ name }) => name === "ci")).toEqual([key]);

    await s.ok("POST", "worker-deployments/d", { requestId: "by-key" }, token);
    const tables = await env.DB.prepare(
      "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB '_*'",
    ).all();
    const rows = await env.DB.batch(tables.results.map(({ name }) => env.DB.prepare(`SELECT * FROM ${name}`)));
    const dump = JSON.stringify(rows);
    expect(dump).toContain(await sha256(token));
    expect(dump).not.toContain(token.slice(3));
    expect(dump).not.toContain(env.RAMPLINE_TOKEN);
    expect((await s.api("GET", "worker-deployments", undefined, await sha256(token))).status).toBe(401);
  });

  test("a revocation is in force at once on its edge, can be previewed and can be repeated", async () => {
    const s = stage();
    const { id, token } = await s.ok("POST", KEYS, { name: "producer", role: "reader" });
    const route = async () => (await s.api("GET", "task-queues/q/route?taskId=1", undefined, token)).status;
    await s.ok("DELETE", `${KEYS}/${id}?dryRun=true`);
    expect([await route(), await route()]).toEqual([200, 200]);
    await s.ok("DELETE", `${KEYS}/${id}`);
    expect(await route()).toBe(401);
    await s.ok("DELETE", `${KEYS}/${id}`);
    expect((await s.ok("GET", KEYS)).keys.map((key) => key.id)).not.toContain(id);
    expect((await s.api("DELETE", `${KEYS}/${id}0`)).body.reason).toBe("KEY_NOT_FOUND");
  });
});

describe("the OpenAPI document", () => {
  const bodyOf = (operation) => operation.requestBody?.content["application/json"].schema;

  test("names each operation once, with its path parameters and typed fields", () => {
    expect(new Set(operations.map(({ operationId }) => operationId)).size).toBe(operations.length);
    for (const operation of operations) {
      const { operationId, path, parameters } = operation;
      const inPath = parameters.filter((one) => one.in === "path" && one.required).map(({ name }) => `{${name}}`);
      expect(inPath, operationId).toEqual(path.match(/\{\w+\}/g) ?? []);
      const fields = parameters.map(({ name, schema }) => [name, schema]);
      for (const [name, schema] of [...fields, ...Object.entries(bodyOf(operation)?.properties ?? {})]) {
        expect(schema.type ?? schema.anyOf ?? schema.oneOf, `${operationId} ${name}`).toBeDefined();
      }
    }
  });

  test.each([
    ["routeByPost", ["taskId"]],
    ["routeBatch", ["taskIds"]],
    ["poll", undefined],
    ["setRampingVersion", undefined],
    ["createVersion", ["deploymentVersion"]],
    ["setManager", ["identity"]],
    ["createKey", ["name", "role"]],
  ])("says what %s requires", (id, required) => {
    expect(bodyOf(byId(id)).required).toEqual(required);
    expect(bodyOf(byId(id)).additionalProperties).toBe(false);
    expect(byId(id).requestBody.required ?? false).toBe(required !== undefined);
  });

  test("gives types and ranges", () => {
    const query = byId("route").parameters.filter((one) => one.in === "query" && one.required);
    expect(query.map(({ name }) => name)).toEqual(["taskId"]);
    expect(bodyOf(byId("setRampingVersion")).properties.percentage).toMatchObject({ type: "number", maximum: 100 });
    expect(bodyOf(byId("routeBatch")).properties.taskIds).toMatchObject({ type: "array", maxItems: 10_000 });
    expect(bodyOf(byId("createKey")).properties.role.enum).toEqual(ROLES);
    expect(document.components.schemas.Error.required).toEqual(["code", "message", "reason"]);
  });
});
