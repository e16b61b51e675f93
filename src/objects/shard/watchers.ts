import { and, asc, eq, isNotNull, lte, sql } from "drizzle-orm";
import type { DrizzleSqliteDODatabase } from "drizzle-orm/durable-sqlite";
import { RETENTION_MS } from "../../core/limits.ts";
import type { Tie } from "../../core/stored/execution.ts";
import { watchers } from "./schema.ts";

/** A shard that holds dependants of an owner. */
export interface Watcher {
  owner: string;
  shard: number;
}

const [owner, shard, watch] = [sql.placeholder("owner"), sql.placeholder("shard"), sql.placeholder("watch")];
const dueAt = sql`${sql.placeholder("dueAt")}`;
const waiting = and(eq(watchers.owner, owner), eq(watchers.ownerClosed, false));

const prepare = (db: DrizzleSqliteDODatabase) => ({
  renew: db
    .update(watchers)
    .set({ dueAt })
    .where(and(waiting, eq(watchers.shard, shard)))
    .returning({ watch: watchers.watch })
    .prepare(),
  add: db.insert(watchers).values({ owner, shard, dueAt }).returning({ watch: watchers.watch }).prepare(),
  close: db.update(watchers).set({ ownerClosed: true, dueAt }).where(waiting).returning().prepare(),
  schedule: db.update(watchers).set({ dueAt }).where(eq(watchers.watch, watch)).prepare(),
  remove: db.delete(watchers).where(eq(watchers.watch, watch)).prepare(),
});

/** Which shards must hear when one of this shard's executions closes. */
export class Watchers {
  /** An owner has closed since `takeDue` last ran. */
  hasNews = false;
  readonly #db: DrizzleSqliteDODatabase;
  readonly #isOpen: (id: string) => boolean;
  readonly #queries: ReturnType<typeof prepare>;
  /** False while the table is empty, so that a shard with no owners runs no query on it. */
  #inUse: boolean;

  constructor(db: DrizzleSqliteDODatabase, isOpen: (id: string) => boolean) {
    this.#db = db;
    this.#isOpen = isOpen;
    this.#queries = prepare(db);
    this.#inUse = db.select().from(watchers).limit(1).all().length > 0;
  }

  add({ owner, shard }: Watcher, now: number): Watcher & Tie {
    this.#inUse = true;
    const row = { owner, shard, dueAt: this.#isOpen(owner) ? null : now + RETENTION_MS };
    const { watch } = this.#queries.renew.all(row)[0] ?? this.#queries.add.get(row);
    return { owner, shard, watch };
  }

  /** Puts back a row from a backup. */
  restore(row: typeof watchers.$inferSelect): void {
    this.#inUse = true;
    this.#db.insert(watchers).values(row).onConflictDoNothing().run();
  }

  ownerClosed(owner: string, now: number): void {
    if (this.#inUse && this.#queries.close.all({ owner, dueAt: now }).length > 0) this.hasNews = true;
  }

  /** Returns the rows whose owner has closed, due again at `retryAt`. Drops those whose owner never started. */
  takeDue(now: number, retryAt: number, limit: number): (Watcher & Tie)[] {
    this.hasNews = false;
    if (!this.#inUse) return [];
    const due = this.#db
      .select()
      .from(watchers)
      .where(lte(watchers.dueAt, now))
      .orderBy(asc(watchers.dueAt))
      .limit(limit)
      .all();
    for (const { watch, owner, ownerClosed } of due) {
      if (ownerClosed) this.schedule(watch, retryAt);
      else if (this.#isOpen(owner)) this.schedule(watch, null);
      else this.remove(watch);
    }
    return due.filter(({ ownerClosed }) => ownerClosed);
  }

  schedule(watch: number, dueAt: number | null): void {
    this.#queries.schedule.run({ watch, dueAt });
  }

  remove(watch: number): void {
    this.#queries.remove.run({ watch });
  }

  nextDue(): number {
    if (!this.#inUse) return Number.POSITIVE_INFINITY;
    const { dueAt } = watchers;
    const [first] = this.#db.select({ dueAt }).from(watchers).where(isNotNull(dueAt)).orderBy(dueAt).limit(1).all();
    return first?.dueAt ?? Number.POSITIVE_INFINITY;
  }
}
