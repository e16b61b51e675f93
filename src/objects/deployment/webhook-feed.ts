import { coverageOf, strandings, type Unserved, unservedKey } from "../../core/fleet/stranded.ts";
import { PROPAGATION_MS } from "../../core/limits.ts";
import { eventOfStranding } from "../../core/webhooks/events.ts";
import { wants } from "../../core/webhooks/webhook.ts";
import type { Clock } from "../../store/clock.ts";
import { openDatabase } from "../../store/database.ts";
import { newStamp } from "../../store/journal.ts";
import { loadWebhooks } from "../../store/webhooks.ts";
import { AllShards } from "../all-shards.ts";
import { inTime } from "../calls.ts";
import { type Env, notifierStub } from "../env.ts";
import { type Coordinator, RETRY_MS } from "./coordinator.ts";
import type { Writer } from "./writer.ts";

/** Stored only while some webhook wants to hear of this deployment's stranded work. */
interface Watch {
  /** The unserved lanes that the shards last answered for, or `null` if that answer is in doubt. */
  outline: string | null;
  askAgainAt: number;
  /** By build id. An episode lasts while the build has stranded work. */
  episodes: Map<string, { id: string; told: boolean }>;
}

const WATCH = "watch";
const NUDGED = "nudged";
const NEVER = Number.POSITIVE_INFINITY;
/** How long the alarm waits for other objects before it leaves the work to finish by itself. */
const ALARM_SHARE_MS = 100;
/** A shard with pins on a build's served queues takes one on an unserved queue without a word. */
const UNSEEN_PINS_MS = 10 * 60 * 1000;

/** A deployment's half of webhooks: it tells the notifier of new changes, and watches for stranded work. */
export class Lookout {
  readonly #env: Env;
  readonly #ctx: DurableObjectState;
  readonly #coordinator: Coordinator;
  readonly #writer: Writer;
  readonly #clock: Clock;
  #isBusy = false;
  #doubts = 0;

  constructor(env: Env, ctx: DurableObjectState, coordinator: Coordinator, writer: Writer, clock: Clock) {
    this.#env = env;
    this.#ctx = ctx;
    this.#coordinator = coordinator;
    this.#writer = writer;
    this.#clock = clock;
  }

  /** A poller came or left. */
  async pollersChanged(): Promise<void> {
    if (this.#watch) await this.#wakeIn(0);
  }

  /** A shard is about to take its first pin to a build, or has lost its last. */
  async pinsChanged(): Promise<void> {
    this.#doubts++;
    const watch = this.#watch;
    if (!watch || watch.outline === unservedKey([])) return;
    this.#save({ ...watch, outline: null });
    await this.#wakeIn(PROPAGATION_MS);
  }

  /** With no webhook, this is one read of an empty table. */
  async tick(): Promise<void> {
    if (this.#isBusy) return this.#wakeIn(RETRY_MS);
    const { namespace } = this.#writer.address;
    const all = await loadWebhooks(openDatabase(this.#env.DB)).catch(() => undefined);
    if (!all) return this.#coordinator.retryLater();
    const webhooks = all.filter((webhook) => (webhook.namespace ?? namespace) === namespace);
    const isWatched = webhooks.some((webhook) => wants(webhook, "version.stranded", namespace));
    if (!isWatched && this.#watch) this.#ctx.storage.kv.delete(WATCH);
    if (webhooks.length === 0) return;
    // Stored before the look, so that a poller who comes or leaves after it rings the alarm.
    if (isWatched && !this.#watch) this.#save({ outline: null, askAgainAt: NEVER, episodes: new Map() });

    const seen = await this.#coordinator
      .look((state, view) => ({ stamp: this.#writer.known?.stamp, ...coverageOf(state, view) }))
      .catch(() => undefined);
    if (!seen) return this.#coordinator.retryLater();
    if (isWatched && this.#writer.shardCount !== null) await this.#writer.wakeBy(seen.lapsesAt);
    // Asked again after the awaits: two looks at once would each give one episode an id of its own.
    if (this.#isBusy) return this.#wakeIn(RETRY_MS);
    const work = this.#tell(seen.stamp, seen.unserved);
    this.#ctx.waitUntil(work);
    if (!(await this.#clock.within(ALARM_SHARE_MS, work))) await this.#wakeIn(RETRY_MS);
  }

  /** False if it must be tried again. */
  async #tell(stamp: string | undefined, unserved: Unserved[]): Promise<boolean> {
    this.#isBusy = true;
    const results = await Promise.allSettled([this.#nudge(stamp), this.#findStranded(unserved)]);
    this.#isBusy = false;
    return results.every(({ status }) => status === "fulfilled");
  }

  async #nudge(stamp: string | undefined): Promise<void> {
    const { kv } = this.#ctx.storage;
    if (kv.get(NUDGED) === stamp) return;
    await inTime(this.#clock, notifierStub(this.#env).nudge());
    kv.put(NUDGED, stamp);
  }

  async #findStranded(unserved: Unserved[]): Promise<void> {
    const [watch, doubts, outline] = [this.#watch, this.#doubts, unservedKey(unserved)];
    if (!watch) return;
    const { address, shardCount } = this.#writer;
    // Left in doubt, so that the namespace's first pin starts the watch on pollers.
    if (shardCount === null) return;
    if (watch.outline === outline && this.#clock.now() < watch.askAgainAt) return this.#writer.wakeBy(watch.askAgainAt);

    const { busy, counts } = await inTime(this.#clock, this.#askShards(unserved));
    const found = strandings(address.deploymentName, unserved, counts);
    const episodes: Watch["episodes"] = new Map();
    for (const stranding of found) {
      const episode = watch.episodes.get(stranding.buildId) ?? { id: newStamp(), told: false };
      episodes.set(stranding.buildId, episode);
      if (episode.told) continue;
      // The id is stored first, so that a repeat after a crash is the same message.
      watch.episodes.set(stranding.buildId, episode);
      this.#save({ ...watch, outline: null });
      const event = eventOfStranding(address, stranding, this.#clock.now());
      await inTime(this.#clock, notifierStub(this.#env).announce(episode.id, event));
      episode.told = true;
    }
    const askAgainAt = busy.some(({ buildId }) => !episodes.has(buildId)) ? this.#clock.now() + UNSEEN_PINS_MS : NEVER;
    this.#save({ outline: doubts === this.#doubts ? outline : null, askAgainAt, episodes });
    await (doubts === this.#doubts ? this.#writer.wakeBy(askAgainAt) : this.#wakeIn(PROPAGATION_MS));
  }

  /** An empty shard drops its permit, so it must ask before it pins, and a busy one says when its last pin goes. */
  async #askShards(unserved: Unserved[]) {
    const { namespace, deploymentName } = this.#writer.address;
    const buildIds = unserved.map(({ buildId }) => buildId);
    if (buildIds.length === 0) return { busy: [], counts: [] };
    const shards = new AllShards(this.#env, namespace, this.#writer.shardCount);
    const busy = (await shards.ask((shard, at) => shard.clear(at, deploymentName, buildIds))).flat();
    return { busy, counts: busy.length > 0 ? await shards.countPins({ deploymentName }) : [] };
  }

  get #watch(): Watch | undefined {
    return this.#ctx.storage.kv.get<Watch>(WATCH);
  }

  #save(watch: Watch): void {
    this.#ctx.storage.kv.put(WATCH, watch);
  }

  #wakeIn(ms: number): Promise<void> {
    return this.#writer.wakeBy(this.#clock.now() + ms);
  }
}
