import { useEffect, useRef, useState } from "preact/hooks";

export const POLL_MS = 2000;

export interface Polled<Value> {
  /** The last good answer. It stays while later ones fail. */
  value?: Value;
  receivedAt?: number;
  error?: unknown;
}

/** Loads again and again while the tab is visible, and at once when `load` changes or `refresh` is called. */
export function usePolling<Value>(
  load: (signal: AbortSignal) => Promise<Value>,
  everyMs = POLL_MS,
): Polled<Value> & { refresh(): void } {
  const [polled, setPolled] = useState<Polled<Value>>({});
  const refresh = useRef(() => {});
  useEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let latest = new AbortController();
    function stop(): void {
      clearTimeout(timer);
      latest.abort();
    }
    async function poll(): Promise<void> {
      stop();
      if (document.hidden) return;
      latest = new AbortController();
      const { signal } = latest;
      const result = await load(signal).then(
        (value) => ({ value, receivedAt: Date.now(), error: undefined }),
        (error: unknown) => ({ error }),
      );
      if (signal.aborted) return;
      setPolled((earlier) => ({ ...earlier, ...result }));
      timer = setTimeout(poll, everyMs);
    }
    refresh.current = poll;
    document.addEventListener("visibilitychange", poll);
    poll();
    return () => {
      stop();
      document.removeEventListener("visibilitychange", poll);
    };
  }, [load, everyMs]);
  return { ...polled, refresh: () => refresh.current() };
}

export async function take<Item>(items: AsyncIterable<Item>, most: number): Promise<Item[]> {
  const taken: Item[] = [];
  for await (const item of items) if (taken.push(item) >= most) break;
  return taken;
}
