const TAKES = "takes";
const GIVES = "gives";

/** Every name, type and enum value under a JSON Schema, as one line each. */
function* factsOf(document, schema, verb, path) {
  if (schema.$ref) {
    const target = schema.$ref
      .split("/")
      .slice(1)
      .reduce((found, key) => found[key], document);
    yield* factsOf(document, target, verb, path);
  }
  for (const type of [schema.type ?? []].flat()) yield `${verb} ${path}: ${type}`;
  for (const value of schema.enum ?? ("const" in schema ? [schema.const] : [])) yield `${verb} ${path} = ${value}`;
  for (const arm of schema.anyOf ?? schema.oneOf ?? schema.allOf ?? []) yield* factsOf(document, arm, verb, path);
  if (schema.items) yield* factsOf(document, schema.items, verb, `${path}[]`);
  if (typeof schema.additionalProperties === "object") {
    yield* factsOf(document, schema.additionalProperties, verb, `${path}.*`);
  }
  for (const name of schema.propertyNames?.enum ?? []) yield `${verb} ${path}.${name}`;
  for (const [name, field] of Object.entries(schema.properties ?? {})) {
    yield* fieldFacts(document, field, verb, `${path}.${name}`, schema.required?.includes(name));
  }
}

/** A caller relies on an input staying optional, and on an answer's field always being there. */
function* fieldFacts(document, schema, verb, path, isRequired) {
  if (verb === TAKES) yield `${isRequired ? "needs" : "does without"} ${path}`;
  else if (isRequired) yield `always gives ${path}`;
  const facts = [...factsOf(document, schema, verb, path)];
  yield* facts.length > 0 ? facts : [`${verb} ${path}`];
}

function* operationFacts(document, { operationId, parameters = [], requestBody, responses, "x-role": role }) {
  yield `is named ${operationId}`;
  yield `is open to ${role ?? "anyone"}`;
  for (const { in: place, name, schema, required } of parameters) {
    yield* fieldFacts(document, schema, TAKES, `${place}.${name}`, required);
  }
  for (const { schema } of Object.values(requestBody?.content ?? {})) yield* factsOf(document, schema, TAKES, "body");
  for (const [type, { schema }] of Object.entries(responses[200].content ?? {})) {
    yield `answers in ${type}`;
    yield* factsOf(document, schema, GIVES, "answer");
  }
}

export function routeSurface(document) {
  const routes = Object.entries(document.paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => [
      `${method.toUpperCase()} ${path}`,
      [...operationFacts(document, operation)],
    ]),
  );
  const refusal = [...factsOf(document, document.components.schemas.Error, GIVES, "answer")];
  return { ...Object.fromEntries(routes), "a refusal": refusal };
}
