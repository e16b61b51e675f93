/** Stands in for a Durable Object binding: `binding.getByName(name).method(...args)` becomes `send(name, method, args)`. */
export function objectBinding(send) {
  const methodOf =
    (name, method) =>
    (...args) =>
      send(name, method, args);
  return { getByName: (name) => new Proxy({}, { get: (_, method) => methodOf(name, method) }) };
}

/** The bindings of a simulation, where the one deployment's object is "d" and the shards are "s0", "s1" and so on. */
export const simulatedObjects = (send) => ({
  DEPLOYMENTS: objectBinding((_, method, args) => send("d", method, args)),
  SHARDS: objectBinding((name, method, args) => send(`s${name.split("/")[1]}`, method, args)),
});
