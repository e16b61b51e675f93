import { DurableObject } from "cloudflare:workers";
import type { Result } from "../../core/changes/decide.ts";
import { type DeploymentAddress, requireDeployment, requireVersion } from "../../core/deployment/deployment.ts";
import { type Overview, overviewOf } from "../../core/deployment/status.ts";
import { describeVersion, type VersionDescription } from "../../core/deployment/version-description.ts";
import type { PinCount } from "../../core/executions/pins.ts";
import type { Sample } from "../../core/fleet/series.ts";
import type { Outcome } from "../../core/refusal.ts";
import { progressOf, type RolloutProgress } from "../../core/rollout/progress.ts";
import type { FleetRecord } from "../../core/stored/backup.ts";
import { type Clock, systemClock } from "../../store/clock.ts";
import { openDatabase } from "../../store/database.ts";
import { addressIn } from "../alarm.ts";
import { AllShards } from "../all-shards.ts";
import type { Env } from "../env.ts";
import { outcomeOf } from "../outcome.ts";
import { recordShardCount } from "../shard-count.ts";
import { Cascades } from "./cascade.ts";
import { type AskShards, ShardPoll } from "./clearances.ts";
import { Coordinator, type Heard, type Heartbeat } from "./coordinator.ts";
import { exportFleet, type FleetPage } from "./fleet-backup.ts";
import { Lookout } from "./webhook-feed.ts";
import { type ChangeRequest, Writer } from "./writer.ts";

const SHARD_COUNT = "shardCount";

interface Parts {
  writer: Writer;
  coordinator: Coordinator;
  cascades: Cascades;
  lookout: Lookout;
}

/** The only writer of one deployment. Old and new code call each other during a deploy, so its methods only ever grow. */
export class DeploymentObject extends DurableObject<Env> {
  readonly #clock: Clock;
  #parts: Parts | undefined;

  constructor(ctx: DurableObjectState, env: Env, clock: Clock = systemClock) {
    super(ctx, env);
    this.#clock = clock;
  }

  change(address: DeploymentAddress, request: ChangeRequest): Promise<Outcome<Result>> {
    const { coordinator, cascades } = this.#partsAt(address);
    const { command } = request;
    return outcomeOf(() =>
      command.type === "deleteDeployment" ? cascades.delete(request, command) : coordinator.change(request),
    );
  }

  heartbeat(address: DeploymentAddress, heartbeat: Heartbeat): Promise<Outcome<Heard>> {
    return outcomeOf(() => this.#at(address).heartbeat(heartbeat));
  }

  describeVersion(
    address: DeploymentAddress,
    buildId: string,
    pins: PinCount[] = [],
  ): Promise<Outcome<VersionDescription>> {
    return outcomeOf(() =>
      this.#at(address).look((state, view) => describeVersion(state, requireVersion(state, buildId), view, pins)),
    );
  }

  overview(address: DeploymentAddress, pins: PinCount[]): Promise<Outcome<Overview>> {
    return outcomeOf(() => this.#at(address).look((state, view) => overviewOf(state, view, pins)));
  }

  rollout(address: DeploymentAddress): Promise<Outcome<RolloutProgress | undefined>> {
    return outcomeOf(() =>
      this.#at(address).look((state, view) => {
        requireDeployment(state);
        return state.rollout ? progressOf(state.rollout, view) : undefined;
      }),
    );
  }

  series(address: DeploymentAddress, spanMs: number): Promise<Outcome<Sample[]>> {
    return outcomeOf(() => this.#at(address).series(spanMs));
  }

  permit(address: DeploymentAddress, buildId: string, deliberate: boolean): Promise<Outcome<boolean>> {
    return outcomeOf(async () => {
      const isGranted = await this.#at(address).permit(buildId, deliberate);
      if (isGranted) await this.#partsAt(address).lookout.pinsChanged();
      return isGranted;
    });
  }

  review(address: DeploymentAddress): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      await this.#partsAt(address).lookout.pinsChanged();
      await this.#at(address).review();
    });
  }

  exportFleet(address: DeploymentAddress, after?: string): Promise<Outcome<FleetPage>> {
    return outcomeOf(() => this.#at(address).look((_, view) => exportFleet(address, view.fleet, after)));
  }

  importFleet(address: DeploymentAddress, records: FleetRecord[]): Promise<Outcome<void>> {
    return outcomeOf(async () => {
      const fleet = await this.#partsAt(address).writer.openFleet();
      for (const record of records) fleet.restore(record);
    });
  }

  /** Called only on a namespace's object with no deployment's name. The first count that is offered stays. */
  keepShardCount(offered?: number): Promise<Outcome<number | null>> {
    return outcomeOf(async () => {
      const kept = this.ctx.storage.kv.get<number>(SHARD_COUNT);
      if (kept === undefined && offered !== undefined) this.ctx.storage.kv.put(SHARD_COUNT, offered);
      return kept ?? offered ?? null;
    });
  }

  override async alarm(): Promise<void> {
    const address = addressIn<DeploymentAddress>(this.ctx.storage);
    if (!address) return;
    const { coordinator, cascades, lookout } = this.#partsAt(address);
    await coordinator.tick();
    await cascades.tick();
    await lookout.tick();
  }

  #at(address: DeploymentAddress): Coordinator {
    return this.#partsAt(address).coordinator;
  }

  #partsAt(address: DeploymentAddress): Parts {
    this.#parts ??= this.#assemble(address);
    return this.#parts;
  }

  #assemble(address: DeploymentAddress): Parts {
    const { namespace, deploymentName } = address;
    const writer = new Writer(address, openDatabase(this.env.DB), this.ctx.storage, this.#clock);
    writer.recoverShardCount = () => recordShardCount(this.env, namespace, this.#clock.now());
    const askShards: AskShards = async (buildIds) => {
      const shards = new AllShards(this.env, namespace, writer.shardCount);
      return (await shards.ask((shard, at) => shard.clear(at, deploymentName, buildIds))).flat();
    };
    const coordinator = new Coordinator(writer, new ShardPoll(askShards, this.#clock), this.#clock);
    const lookout = new Lookout(this.env, this.ctx, coordinator, writer, this.#clock);
    coordinator.onPollersChanged = () => lookout.pollersChanged();
    return { writer, coordinator, lookout, cascades: new Cascades(this.env, coordinator, writer) };
  }
}
