import type { Command } from "../../core/changes/command.ts";
import { type ChangeResult, type Decision, decide } from "../../core/changes/decide.ts";
import type { Facts } from "../../core/changes/draft.ts";
import { type Deployment, type DeploymentAddress, findVersion } from "../../core/deployment/deployment.ts";
import type { Clearance } from "../../core/executions/pins.ts";
import { EMPTY_FLEET, type Fleet } from "../../core/fleet/fleet.ts";
import { PROPAGATION_MS } from "../../core/limits.ts";
import { Refusal } from "../../core/refusal.ts";
import type { Change } from "../../core/stored/history.ts";
import type { NamespaceSettings } from "../../core/stored/server.ts";
import type { Author } from "../../core/stored/values.ts";
import type { Clock } from "../../store/clock.ts";
import { commit, type Database, untilCommitted } from "../../store/database.ts";
import { newStamp } from "../../store/journal.ts";
import { countDeployments, reloadDeployment, type StampedDeployment } from "../../store/load-deployment.ts";
import type { Write } from "../../store/namespaces.ts";
import { findReceipt, receiptStatements } from "../../store/receipts.ts";
import { decisionStatements } from "../../store/save-deployment.ts";
import { Alarm } from "../alarm.ts";
import { lookUp, takenOver } from "./facts.ts";
import { FleetStore } from "./fleet-store.ts";

export interface ChangeRequest extends Write {
  command: Command;
  dryRun?: boolean;
}

export type Answers = ReadonlyMap<string, Clearance>;

export interface Known extends StampedDeployment {
  settings: NamespaceSettings;
}

const restsOnNoPins = ({ kind }: Change): boolean => kind === "DRAINED" || kind.startsWith("DELETE_");

/** Reads one deployment, runs the core on it and stores the result. Its caller runs one method at a time. */
export class Writer {
  readonly address: DeploymentAddress;
  /** The state as last read or written. It is dropped whenever a write's outcome is unknown. */
  known: Known | undefined;
  /** As last read. Once set, it never changes. */
  shardCount: number | null = null;
  /** Puts back a count that a restore of D1 has lost. `null` if there never was one. */
  recoverShardCount: () => Promise<number | null> = async () => null;
  readonly #db: Database;
  readonly #storage: DurableObjectStorage;
  readonly #clock: Clock;
  readonly #alarm: Alarm;
  #fleet: FleetStore | undefined;

  constructor(address: DeploymentAddress, db: Database, storage: DurableObjectStorage, clock: Clock) {
    this.address = address;
    this.#db = db;
    this.#storage = storage;
    this.#clock = clock;
    this.#alarm = new Alarm(storage, clock, address);
  }

  async read(): Promise<Known> {
    const before = this.known;
    const known = await reloadDeployment(this.#db, this.address, before, this.#clock.now());
    // No other object writes this state, so D1 was restored, perhaps to a drain or a rollout that has no alarm now.
    if (before && before.stamp !== known.stamp) await this.wakeBy(this.#clock.now());
    this.known = known;
    this.shardCount = this.known.settings.shardCount ?? this.shardCount;
    return this.known;
  }

  async openFleet(): Promise<FleetStore> {
    this.#fleet ??= await FleetStore.open(this.#storage, this.#clock.now());
    return this.#fleet;
  }

  /** Storage is left untouched for a deployment that does not exist, so a misspelt name stores nothing. */
  async fleetOf(state: Deployment): Promise<Fleet> {
    return state.created ? this.openFleet() : EMPTY_FLEET;
  }

  wakeBy(time: number): Promise<void> {
    return this.#alarm.wakeBy(time);
  }

  change({ command, author, key, dryRun }: ChangeRequest, clearances: Answers = new Map()): Promise<ChangeResult> {
    return untilCommitted(async () => {
      const earlier = dryRun ? undefined : await findReceipt<ChangeResult>(this.#db, key);
      if (earlier) return earlier;
      const known = await this.read();
      const decision = await this.#decide(known, command, author, clearances);
      const assumesNoPins = known.settings.shardCount === null && decision.changes.some(restsOnNoPins);
      if (assumesNoPins && (await this.recoverShardCount()) !== null) return undefined;
      // The token of a dry run is the one that stands, so the change that was shown can be made on it.
      if (dryRun) return { ...decision.result, conflictToken: known.state.conflictToken };
      return (await this.#store(known, decision, key)) ? decision.result : undefined;
    });
  }

  async #decide({ state, settings }: Known, command: Command, author: Author, clearances: Answers): Promise<Decision> {
    const extra = await lookUp(this.#db, this.address, { state, settings }, command);
    const facts: Facts = {
      deploymentCount: state.created ? 0 : await countDeployments(this.#db, this.address.namespace),
      fleet: await this.fleetOf(state),
      clearances: settings.shardCount === null ? null : clearances,
      metadata: [],
      namespaceOptions: settings.options,
      takenOver: new Set(),
      now: this.#clock.now(),
      ...extra,
    };
    try {
      return decide(state, command, author, facts);
    } catch (error) {
      // Other deployments matter only to this guard, so they are read only when it objects.
      if (!(error instanceof Refusal && error.reason === "MISSING_TASK_QUEUES")) throw error;
      return decide(state, command, author, {
        ...facts,
        takenOver: await takenOver(this.#db, this.address.namespace, state, settings),
      });
    }
  }

  async #store(known: Known, decision: Decision, key: Write["key"]): Promise<boolean> {
    const { state, changes, result } = decision;
    const [stamp, now] = [changes.length > 0 ? newStamp() : known.stamp, this.#clock.now()];
    // Armed first, so that what follows from the change happens even if this object dies as it commits.
    if (changes.length > 0 && (state.created || state.cascade)) await this.wakeBy(now + PROPAGATION_MS);
    this.known = undefined;
    const stored = await commit(this.#db, [
      ...decisionStatements(this.#db, this.address, known.state, decision, stamp),
      ...receiptStatements(this.#db, key, result, now),
    ]);
    if (!stored) return false;
    this.known = { ...known, state, stamp };
    if (changes.some(({ kind }) => kind === "DELETE_VERSION" || kind === "DELETE_DEPLOYMENT"))
      this.#fleet?.keepOnly(state);
    for (const buildId of [result.previous.current, result.previous.ramp?.buildId]) {
      const version = findVersion(state, buildId);
      if (version?.status === "DRAINING") this.#fleet?.demotedAt.set(version.buildId, this.#clock.now());
    }
    if (state.created && changes.length > 0) (await this.openFleet()).series.noteRouting(state, now);
    return true;
  }
}
