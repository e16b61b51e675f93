import { z } from "zod";
import { ErrorAnswer } from "../contract/common.ts";
import { inputSchemaOf } from "../contract/message.ts";
import type { Operation } from "./operation.ts";

const asJson = (schema: object) => ({ "application/json": { schema } });

const parameters = (place: "path" | "query", shape: Operation["params"]) =>
  Object.entries(shape).map(([name, schema]) => ({
    name,
    in: place,
    required: !schema.safeParse(undefined).success,
    schema: inputSchemaOf(schema),
  }));

function describe({ id, method, summary, role, params, input, output, mediaType = "application/json" }: Operation) {
  const hasBody = method === "POST";
  const body = z.strictObject(input);
  return {
    operationId: id,
    summary,
    description: `Needs the ${role} role.`,
    "x-role": role,
    security: [{ bearer: [] }],
    parameters: [...parameters("path", params), ...(hasBody ? [] : parameters("query", input))],
    requestBody: hasBody ? { required: !body.safeParse({}).success, content: asJson(inputSchemaOf(body)) } : undefined,
    responses: {
      200: { description: "Done.", content: { [mediaType]: { schema: inputSchemaOf(output) } } },
      default: { description: "Refused.", content: asJson({ $ref: "#/components/schemas/Error" }) },
    },
  };
}

const open = (operationId: string, summary: string) => ({
  get: { operationId, summary, security: [], responses: { 200: { description: "Done." } } },
});

export function openApiDocument(operations: readonly Operation[]): object {
  const paths: Record<string, object> = {
    "/healthz": open("health", "Whether the server can answer"),
    "/openapi.json": open("openApi", "This document"),
  };
  for (const operation of operations) {
    paths[operation.path] = { ...paths[operation.path], [operation.method.toLowerCase()]: describe(operation) };
  }
  return {
    openapi: "3.1.0",
    info: {
      title: "Rampline",
      version: "1",
      description: "Field names may also be sent in snake_case, and numbers as strings.",
      license: { name: "MIT", identifier: "MIT" },
    },
    paths,
    components: {
      securitySchemes: { bearer: { type: "http", scheme: "bearer" } },
      schemas: { Error: inputSchemaOf(ErrorAnswer) },
    },
  };
}
