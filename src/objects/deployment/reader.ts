import type { Decision } from "../../core/changes/decide.ts";
import { type Deployment, findVersion } from "../../core/deployment/deployment.ts";
import { EMPTY_FLEET, type Fleet } from "../../core/fleet/fleet.ts";
import type { NamespaceSettings } from "../../core/stored/server.ts";
import { reloadDeployment, type StampedDeployment } from "../../store/load-deployment.ts";
import { recordShardCount } from "../shard-count.ts";
import { FleetStore } from "./fleet-store.ts";
import type { Host } from "./host.ts";

export interface LoadedDeployment extends StampedDeployment {
  settings: NamespaceSettings;
}

/** Reads a deployment from D1 and its fleet from the object's own storage, and keeps both in memory. */
export class Reader {
  /** As last read or written. It is dropped whenever a write's outcome is unknown. */
  last: LoadedDeployment | undefined;
  /** As last read. Once set, it never changes. */
  shardCount: number | null = null;
  /** Set by the first `openFleet`. */
  fleet: FleetStore | undefined;
  readonly #host: Host;

  constructor(host: Host) {
    this.#host = host;
  }

  async read(): Promise<LoadedDeployment> {
    const { db, address, clock, alarm } = this.#host;
    const before = this.last;
    const loaded = await reloadDeployment(db, address, before, clock.now());
    // No other object writes this state, so D1 was restored, perhaps to a drain or a rollout that has no alarm now.
    if (before && before.stamp !== loaded.stamp) await alarm.wakeBy(clock.now());
    this.last = loaded;
    this.shardCount = loaded.settings.shardCount ?? this.shardCount;
    return loaded;
  }

  /** Brings memory and the fleet in line with a decision that has just been stored. */
  async follow(stored: LoadedDeployment, { state, changes, result }: Decision, now: number): Promise<void> {
    this.last = stored;
    if (changes.some(({ kind }) => kind.startsWith("DELETE_"))) this.fleet?.keepOnly(state);
    for (const buildId of [result.previous.current, result.previous.ramp?.buildId]) {
      const version = findVersion(state, buildId);
      if (version?.status === "DRAINING") this.fleet?.demotedAt.set(version.buildId, this.#host.clock.now());
    }
    if (state.created && changes.length > 0) (await this.openFleet()).series.noteRouting(state, now);
  }

  /** If D1 has no shard count, takes the copy kept outside it: a restore can lose the count while shards keep their pins. */
  async confirmedShardCount(): Promise<number | null> {
    const { env, address, clock } = this.#host;
    const count = this.last?.settings.shardCount ?? (await recordShardCount(env, address.namespace, clock.now()));
    this.shardCount = count ?? this.shardCount;
    return count;
  }

  async openFleet(): Promise<FleetStore> {
    this.fleet ??= await FleetStore.open(this.#host.ctx.storage, this.#host.clock.now());
    return this.fleet;
  }

  /** Storage is left untouched for a deployment that does not exist, so a misspelt name stores nothing. */
  async fleetOf(state: Deployment): Promise<Fleet> {
    return state.created ? this.openFleet() : EMPTY_FLEET;
  }
}
