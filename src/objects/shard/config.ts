import type { Deployment } from "../../core/deployment/deployment.ts";
import type { ExecutionConfig } from "../../core/executions/config.ts";
import { versionKey } from "../../core/executions/execution.ts";
import { type Refusable, unwrap } from "../../core/refusal.ts";
import type { NamespaceTable } from "../../core/routing/namespace-table.ts";
import type { VersionId } from "../../core/stored/values.ts";
import type { Clock } from "../../store/clock.ts";
import type { Access, Cached, EdgeCache } from "../../store/edge-cache.ts";
import { catchRefusal } from "../calls.ts";
import { onDemand } from "../on-demand.ts";

/** The configuration as one call to a shard sees it, fetched from the edge cache only where a rule asks for it. */
export class ShardConfig implements ExecutionConfig {
  readonly namespace: string;
  /** Something that was read came from a cache more than a second old. */
  stale = false;
  readonly #cache: EdgeCache;
  readonly #access: Access;
  readonly #clock: Clock;
  readonly #closedToPins = new Set<string>();
  #reads = this.#newReads();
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
    return unwrap(this.#reads.table());
  }

  deployment(name: string): Deployment {
    return unwrap(this.#reads.deployment(name)).state;
  }

  isClosedToPins(version: VersionId): boolean {
    return this.#closedToPins.has(versionKey(version));
  }

  /** A refused permit shows that the cached routing is behind, so all is read again. */
  refusedPin(pin: string): void {
    this.#closedToPins.add(pin);
    this.#cache.invalidate();
    this.#reads = this.#newReads();
  }

  #newReads() {
    return {
      table: onDemand("table", () => this.#noted(this.#cache.table(this.#access, this.namespace))),
      deployment: onDemand("deployment", (name: string) => {
        // Deployments that are needed in one round share one look-up, and so one read of D1.
        this.#lookUp ??= this.#cache.deployments(this.#access, this.namespace).finally(() => {
          this.#lookUp = undefined;
        });
        return this.#noted(this.#lookUp.then((lookUp) => lookUp(name)));
      }),
    };
  }

  /** A failed read is kept as a refusal, so that it fails only those commands of a batch that need it. */
  #noted<T>(read: Promise<Cached<T>>): Promise<Refusable<T>> {
    return catchRefusal(async () => {
      const { value, stale } = await read;
      this.stale ||= stale;
      return value;
    });
  }
}
