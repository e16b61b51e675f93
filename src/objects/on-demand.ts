/**
 * The core's rules are synchronous, and ask for data by calling a function. That function throws a `Need` if the data is
 * not loaded yet; whoever ran the rule then fetches it, and runs the rule again. Needs with one `key` are the same.
 */
export class Need {
  readonly key: string;
  readonly fetch: () => Promise<void>;

  constructor(key: string, fetch: () => Promise<void>) {
    this.key = key;
    this.fetch = fetch;
  }
}

/** Makes a synchronous function of an asynchronous one, which runs once for each argument: a name or a number. */
export function onDemand<Value, Key = void>(name: string, load: (key: Key) => Promise<Value>): (key: Key) => Value {
  const loaded = new Map<Key, { value: Value }>();
  return (key) => {
    const found = loaded.get(key);
    if (found) return found.value;
    throw new Need(`${name} ${key}`, async () => void loaded.set(key, { value: await load(key) }));
  };
}

/** Runs a rule until it needs nothing more. A need of the class `passedUp` is left for an outer call to fetch. */
export async function settle<T>(rule: () => T | Promise<T>, passedUp?: typeof Need): Promise<T> {
  for (;;) {
    try {
      return await rule();
    } catch (error) {
      if (!(error instanceof Need) || (passedUp && error instanceof passedUp)) throw error;
      await error.fetch();
    }
  }
}
