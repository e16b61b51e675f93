const UUID = /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/;

/** The objects made since the last wipe, by binding, except those of random namespaces, which no later test names. */
export const reusableNames = { DEPLOYMENTS: new Set(), SHARDS: new Set(), NOTIFIER: new Set() };

export function noteObject(binding, { name }) {
  if (name !== undefined && !UUID.test(name)) reusableNames[binding].add(name);
}
