import type { Deployment, DeploymentAddress } from "../core/deployment/deployment.ts";
import { PROPAGATION_MS } from "../core/limits.ts";
import { NamespaceTable } from "../core/routing/namespace-table.ts";
import type { TaskQueue } from "../core/routing/task-queue.ts";
import { BoundedMap } from "./bounded-map.ts";
import { Slot } from "./cached-read.ts";
import type { Clock } from "./clock.ts";
import { type Database, openDatabase } from "./database.ts";
import { importUnderWay } from "./import-gate.ts";
import { jointRead } from "./joint-read.ts";
import { entriesFrom, type JournalEntry, journalEnd, type Subject } from "./journal.ts";
import { type ApiKey, loadKeys } from "./keys.ts";
import { loadRouted, type Stored } from "./load-deployment.ts";
import { loadNamespace } from "./namespaces.ts";

/** What a request lends the cache. None of it is kept, since I/O belongs to the request that began it. */
export interface Access {
  binding: D1Database;
  keepAlive(work: Promise<unknown>): void;
  /** Read D1 first, or fail. */
  fresh?: boolean;
}

export interface Cached<T> {
  value: T;
  /** It may be more than a second behind. */
  stale: boolean;
}

interface Position {
  last: JournalEntry | undefined;
  keys: ReadonlyMap<string, ApiKey>;
  importing?: boolean;
}

class TableSlot extends Slot<NamespaceTable> {
  /** The tick at which each deployment was last seen to change. The empty name stands for all of them. */
  readonly changed = new Map<string, number>();
}

const JOURNAL_PAGE = 500;
const BUDGET_BYTES = 12 * 1024 * 1024;
const SLOT_BYTES = 2000;

const queueBytes = (queues: readonly TaskQueue[], each: number): number =>
  queues.reduce((sum, queue) => sum + each + 4 * queue.name.length, 0);

const tableBytes = (table: NamespaceTable): number =>
  table.deployments.reduce((sum, { queues }) => sum + 1000 + queueBytes(queues, 900), SLOT_BYTES);

const deploymentBytes = ({ versions, retiredLanes }: Deployment): number =>
  [...versions.values()].reduce(
    (sum, { buildId, queues }) => sum + 500 + 2 * buildId.length + queueBytes(queues, 100),
    SLOT_BYTES + 300 * retiredLanes.length,
  );

const keyOf = (namespace: string, deployment: string): string => `${namespace.length}:${namespace}${deployment}`;

/**
 * One isolate's copy of the configuration. It reads the journal once a second at most, and reloads only what changed,
 * when that is next needed.
 */
export class EdgeCache {
  readonly #clock: Clock;
  readonly #position = new Slot<Position>();
  readonly #tables = new BoundedMap<TableSlot>(BUDGET_BYTES);
  readonly #deployments = new BoundedMap<Slot<Stored>>(BUDGET_BYTES);
  #ticks = 0;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  get estimatedBytes(): number {
    return this.#tables.bytes + this.#deployments.bytes;
  }

  /** The time left before the journal must be read again. */
  get freshForMs(): number {
    return this.#position.isCurrent ? this.#position.readAt + PROPAGATION_MS - this.#clock.now() : 0;
  }

  /** How far this isolate has followed the journal. */
  get sequence(): number {
    return this.#position.value?.last?.sequence ?? 0;
  }

  /** Makes sure that what is read next is no older than what another isolate has seen. */
  catchUp(sequence: number): void {
    if (sequence > this.sequence) this.invalidate();
  }

  /** The table, if it can be used with no I/O. */
  warmTable(namespace: string): NamespaceTable | undefined {
    const slot = this.#tables.get(namespace);
    return slot?.isCurrent && this.freshForMs > 0 ? slot.value : undefined;
  }

  /** API keys by the hash of their token, if they can be used with no I/O. */
  warmKeys(): ReadonlyMap<string, ApiKey> | undefined {
    return this.freshForMs > 0 ? this.#position.value?.keys : undefined;
  }

  /** Called after relaying a change, so that this isolate follows it at once. */
  invalidate(): void {
    this.#position.changedTick = ++this.#ticks;
  }

  async keys(access: Access): Promise<Cached<ReadonlyMap<string, ApiKey>>> {
    const after = this.#clock.now() - PROPAGATION_MS;
    const afterTick = access.fresh ? ++this.#ticks : this.#position.changedTick;
    const { value, stale } = await this.#fill(this.#position, access, { after, afterTick }, (db) => this.#follow(db));
    return { value: value.keys, stale };
  }

  async table(access: Access, name: string): Promise<Cached<NamespaceTable>> {
    const journal = await this.keys(access);
    const slot = this.#tables.get(name) ?? new TableSlot();
    // A copy, since a name that was cut from a URL keeps the whole URL in memory.
    const namespace = slot.value?.namespace ?? structuredClone(name);
    if (slot.value === undefined) this.#tables.set(namespace, slot, SLOT_BYTES);
    return this.#followed(slot, access, journal, async (db) => {
      const table = await readTable(db, namespace, slot);
      if (this.#tables.peek(namespace) === slot) this.#tables.set(namespace, slot, tableBytes(table));
      return table;
    });
  }

  async deployment(access: Access, address: DeploymentAddress): Promise<Cached<Stored>> {
    return (await this.deployments(access, address.namespace))(address.deploymentName);
  }

  /** A look-up for one request. Deployments that it is asked for in one turn are read together. */
  async deployments(access: Access, namespace: string): Promise<(name: string) => Promise<Cached<Stored>>> {
    const journal = await this.keys(access);
    const read = jointRead(namespace, this.#clock);
    return (name) => {
      const key = keyOf(namespace, name);
      const slot = this.#deployments.get(key) ?? new Slot<Stored>();
      if (slot.value === undefined) this.#deployments.set(key, slot, SLOT_BYTES);
      return this.#followed(slot, access, journal, async (db) => {
        const stored = await read(db, name, slot.value);
        if (this.#deployments.peek(key) === slot) this.#deployments.set(key, slot, deploymentBytes(stored.state));
        return stored;
      });
    };
  }

  async #followed<T>(
    slot: Slot<T>,
    access: Access,
    journal: { stale: boolean },
    read: (db: Database) => Promise<T>,
  ): Promise<Cached<T>> {
    if (this.#position.value?.importing) throw importUnderWay();
    if (journal.stale && slot.value !== undefined) return { value: slot.value, stale: true };
    return this.#fill(slot, access, { after: Number.MIN_SAFE_INTEGER, afterTick: slot.changedTick }, read);
  }

  async #fill<T>(
    slot: Slot<T>,
    { binding, keepAlive, fresh = false }: Access,
    demand: { after: number; afterTick: number },
    read: (db: Database) => Promise<T>,
  ): Promise<Cached<T>> {
    const around = { clock: this.#clock, tick: () => ++this.#ticks, keepAlive };
    const met = await slot.fill({ ...demand, insist: fresh }, around, () => read(openDatabase(binding)));
    if (slot.value === undefined || (fresh && !met)) throw slot.failure ?? new Error("D1 is slow");
    return { value: slot.value, stale: !met };
  }

  async #follow(db: Database): Promise<Position> {
    const known = this.#position.value;
    if (known?.last) {
      const entries = await entriesFrom(db, known.last.sequence, JOURNAL_PAGE);
      // Reading from the entry last seen shows whether the database was restored to an earlier time.
      const continues = entries[0]?.stamp === known.last.stamp;
      if (continues && entries.length < JOURNAL_PAGE) {
        const news = entries.slice(1);
        for (const entry of news) this.#markChanged(entry);
        const keysChanged = news.some((entry) => entry.namespace === "");
        return { last: entries.at(-1), keys: keysChanged ? await loadKeys(db) : known.keys };
      }
    }
    const { last, importing } = await journalEnd(db);
    if (known && !known.last && !last && known.importing === importing) return known;
    const tick = ++this.#ticks;
    for (const slot of this.#tables.values()) slot.changed.set("", tick);
    for (const slot of [...this.#tables.values(), ...this.#deployments.values()]) slot.changedTick = tick;
    return { last, importing, keys: await loadKeys(db) };
  }

  #markChanged({ namespace, deployment }: Subject): void {
    const tick = ++this.#ticks;
    const table = this.#tables.peek(namespace);
    table?.changed.set(deployment, tick);
    for (const slot of [table, this.#deployments.peek(keyOf(namespace, deployment))]) if (slot) slot.changedTick = tick;
  }
}

async function readTable(db: Database, namespace: string, slot: TableSlot): Promise<NamespaceTable> {
  const { value: known, changed, readTick } = slot;
  for (const [name, tick] of changed) if (tick < readTick) changed.delete(name);
  if (!known || changed.has("")) {
    const [settings, routed] = await Promise.all([loadNamespace(db, namespace), loadRouted(db, namespace)]);
    return new NamespaceTable(namespace, settings, routed);
  }
  const names = new Set(changed.keys());
  const kept = known.deployments.filter(({ name }) => !names.has(name));
  return new NamespaceTable(namespace, known.settings, [...kept, ...(await loadRouted(db, namespace, [...names]))]);
}
