import { desc, gte, lt, lte, sql } from "drizzle-orm";
import type { DrizzleSqliteDODatabase } from "drizzle-orm/durable-sqlite";
import type { Fleet } from "../../core/fleet/fleet.ts";
import {
  isRerouted,
  outcomesAreDue,
  pointsOf,
  type Sample,
  SERIES,
  sampleOf,
  thin,
  withPresent,
} from "../../core/fleet/series.ts";
import type { DeploymentHead } from "../../core/stored/deployment.ts";
import { samples } from "./schema.ts";

/** A ring of samples of one deployment's shares and outcomes. */
export class SeriesStore {
  readonly #db: DrizzleSqliteDODatabase;
  readonly #fleet: Fleet;
  #last: (Sample & { id: number }) | undefined;

  constructor(db: DrizzleSqliteDODatabase, fleet: Fleet) {
    this.#db = db;
    this.#fleet = fleet;
    this.#last = db.select().from(samples).orderBy(desc(samples.id)).limit(1).get();
  }

  noteRouting(deployment: DeploymentHead, now: number): void {
    const sample = sampleOf(deployment, this.#fleet, now);
    if (isRerouted(this.#last, sample)) this.#add(sample);
  }

  noteOutcomes(deployment: DeploymentHead, now: number): void {
    if (outcomesAreDue(deployment, this.#last, now)) this.#add(sampleOf(deployment, this.#fleet, now));
  }

  points(deployment: DeploymentHead, from: number, now: number): Sample[] {
    const { id, time, rerouted } = samples;
    const standing = this.#db.select({ id }).from(samples).where(lt(time, from)).orderBy(desc(id)).limit(1).all();
    const heads = this.#db.select({ id, time, rerouted }).from(samples).where(gte(time, from)).orderBy(id).all();
    const ids = JSON.stringify([...standing, ...thin(heads)].map((head) => head.id));
    const chosen = sql`${id} in (select value from json_each(${ids}))`;
    const stored = this.#db.select().from(samples).where(chosen).orderBy(id).all();
    return pointsOf(withPresent(stored, sampleOf(deployment, this.#fleet, now), this.#fleet), from);
  }

  clear(): void {
    this.#db.delete(samples).run();
    this.#last = undefined;
  }

  #add(sample: Sample): void {
    const id = (this.#last?.id ?? 0) + 1;
    const row = { ...sample, id, rerouted: isRerouted(this.#last, sample) };
    this.#db.insert(samples).values(row).run();
    if (id > SERIES.keptSamples)
      this.#db
        .delete(samples)
        .where(lte(samples.id, id - SERIES.keptSamples))
        .run();
    this.#last = row;
  }
}
