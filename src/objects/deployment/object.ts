import { DurableObject } from "cloudflare:workers";
import type { ChangeResult } from "../../core/changes/decide.ts";
import { type DeploymentAddress, requireDeployment, requireVersion } from "../../core/deployment/deployment.ts";
import { type DeploymentStatus, statusOf } from "../../core/deployment/status.ts";
import { describeVersion, type VersionDescription } from "../../core/deployment/version-description.ts";
import type { PinCount } from "../../core/executions/pins.ts";
import type { Sample } from "../../core/fleet/series.ts";
import type { Refusable } from "../../core/refusal.ts";
import { progressOf, type RolloutProgress } from "../../core/rollout/progress.ts";
import type { FleetRecord } from "../../core/stored/backup.ts";
import { type Clock, systemClock } from "../../store/clock.ts";
import { openDatabase } from "../../store/database.ts";
import { addressIn } from "../alarm.ts";
import { AllShards } from "../all-shards.ts";
import { catchRefusal } from "../calls.ts";
import type { Env } from "../env.ts";
import { recordShardCount } from "../shard-count.ts";
import { Cascades } from "./cascade.ts";
import { type AskShards, ShardPoll } from "./clearances.ts";
import { Coordinator, type Heartbeat, type HeartbeatReply } from "./coordinator.ts";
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

  change(address: DeploymentAddress, request: ChangeRequest): Promise<Refusable<ChangeResult>> {
    const { coordinator, cascades } = this.#partsAt(address);
    const { command } = request;
    return catchRefusal(() =>
      command.type === "deleteDeployment" ? cascades.delete(request, command) : coordinator.change(request),
    );
  }

  heartbeat(address: DeploymentAddress, heartbeat: Heartbeat): Promise<Refusable<HeartbeatReply>> {
    return catchRefusal(() => this.#at(address).heartbeat(heartbeat));
  }

  describeVersion(
    address: DeploymentAddress,
    buildId: string,
    pins: PinCount[] = [],
  ): Promise<Refusable<VersionDescription>> {
    return catchRefusal(() =>
      this.#at(address).look((state, view) => describeVersion(state, requireVersion(state, buildId), view, pins)),
    );
  }

  overview(address: DeploymentAddress, pins: PinCount[]): Promise<Refusable<DeploymentStatus>> {
    return catchRefusal(() => this.#at(address).look((state, view) => statusOf(state, view, pins)));
  }

  rollout(address: DeploymentAddress): Promise<Refusable<RolloutProgress | undefined>> {
    return catchRefusal(() =>
      this.#at(address).look((state, view) => {
        requireDeployment(state);
        return state.rollout ? progressOf(state.rollout, view) : undefined;
      }),
    );
  }

  series(address: DeploymentAddress, spanMs: number): Promise<Refusable<Sample[]>> {
    return catchRefusal(() => this.#at(address).series(spanMs));
  }

  permit(address: DeploymentAddress, buildId: string, deliberate: boolean): Promise<Refusable<boolean>> {
    return catchRefusal(async () => {
      const isGranted = await this.#at(address).permit(buildId, deliberate);
      if (isGranted) await this.#partsAt(address).lookout.pinsChanged();
      return isGranted;
    });
  }

  review(address: DeploymentAddress): Promise<Refusable<void>> {
    return catchRefusal(async () => {
      await this.#partsAt(address).lookout.pinsChanged();
      await this.#at(address).review();
    });
  }

  exportFleet(address: DeploymentAddress, after?: string): Promise<Refusable<FleetPage>> {
    return catchRefusal(() => this.#at(address).look((_, view) => exportFleet(address, view.fleet, after)));
  }

  importFleet(address: DeploymentAddress, records: FleetRecord[]): Promise<Refusable<void>> {
    return catchRefusal(async () => {
      const fleet = await this.#partsAt(address).writer.openFleet();
      for (const record of records) fleet.restore(record);
    });
  }

  /** Called only on a namespace's object with no deployment's name. The first count that is offered stays. */
  keepShardCount(offered?: number): Promise<Refusable<number | null>> {
    return catchRefusal(async () => {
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
