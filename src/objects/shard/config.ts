import type { Deployment } from "../../core/deployment/deployment.ts";
import type { ExecutionConfig } from "../../core/executions/config.ts";
import { versionKey } from "../../core/executions/execution.ts";
import type { Refusal } from "../../core/refusal.ts";
import type { NamespaceTable } from "../../core/routing/namespace-table.ts";
import type { VersionId } from "../../core/stored/values.ts";
import type { Clock } from "../../store/clock.ts";
import { asRefusal } from "../../store/database.ts";
import type { Access, Cached, EdgeCache } from "../../store/edge-cache.ts";

/** Thrown out of a synchronous rule that cannot go on until `fetch` has run. Needs with one `key` are the same. */
export class Need {
  readonly key: string;
  readonly fetch: () => Promise<void>;

  constructor(key: string, fetch: () => Promise<void>) {
    this.key = key;
    this.fetch = fetch;
  }
}

type Loaded<T> = { value: T } | { failure: Refusal };

/** The configuration as one call sees it, fetched only where a rule asks for it. */
export class ShardConfig implements ExecutionConfig {
  readonly namespace: string;
  /** Something that was read came from a cache more than a second old. */
  stale = false;
  readonly #cache: EdgeCache;
  readonly #access: Access;
  readonly #clock: Clock;
  readonly #tables = new Map<string, Loaded<NamespaceTable>>();
  readonly #deployments = new Map<string, Loaded<Deployment>>();
  readonly #closedToPins = new Set<string>();
  #lookUp: ReturnType<EdgeCache["deployments"]> | undefined;

  constructor(namespace: string, cache: EdgeCache, access: Access, clock: Clock) {
    this.namespace = namespace;
    this.#cache = cache;
    this.#access = access;
    this.#clock = clock;
  }

  get now(): number {
    return this.#clock.now();
  }

  table(): NamespaceTable {
    return this.#get(this.#tables, "", () => this.#cache.table(this.#access, this.namespace));
  }

  deployment(deploymentName: string): Deployment {
    return this.#get(this.#deployments, deploymentName, async () => {
      // Needs that are fetched together share one look-up, and so one read.
      this.#lookUp ??= this.#cache.deployments(this.#access, this.namespace).finally(() => {
        this.#lookUp = undefined;
      });
      const { value, stale } = await (await this.#lookUp)(deploymentName);
      return { value: value.state, stale };
    });
  }

  isClosedToPins(version: VersionId): boolean {
    return this.#closedToPins.has(versionKey(version));
  }

  /** A refused permit shows that the cached routing is behind, so all is read again. */
  refusedPin(pin: string): void {
    this.#closedToPins.add(pin);
    this.#cache.invalidate();
    this.#tables.clear();
    this.#deployments.clear();
  }

  /** Runs a rule, fetching what it needs. */
  async settle<T>(rule: () => T): Promise<T> {
    for (;;) {
      try {
        return rule();
      } catch (error) {
        if (!(error instanceof Need)) throw error;
        await error.fetch();
      }
    }
  }

  #get<T>(loaded: Map<string, Loaded<T>>, key: string, load: () => Promise<Cached<T>>): T {
    const found = loaded.get(key);
    if (found && "failure" in found) throw found.failure;
    if (found) return found.value;
    throw new Need(`configuration ${key}`, async () => {
      try {
        const { value, stale } = await load();
        this.stale ||= stale;
        loaded.set(key, { value });
      } catch (error) {
        loaded.set(key, { failure: asRefusal(error) });
      }
    });
  }
}
