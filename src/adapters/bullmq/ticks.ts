import { DelayedError, type Job, Worker } from "bullmq";
import { atMost, sleep } from "../../client/timing.ts";
import type { LaneChooser } from "../shared/lane-chooser.ts";
import type { Lanes } from "./lanes.ts";

const LOOK_MS = 500;
const RETRY_MS = 1000;
const CLOSE_MS = 3000;
/** A tick is held for a moment only, so one whose holder died can be taken again soon. */
const STALLS = { lockDuration: 5000, stalledInterval: 2500, maxStalledCount: 1_000_000 };

/** Routes each tick of the side queue's schedulers to a lane. It opens no connection until there is a tick. */
export class Ticks {
  readonly #lanes: Lanes;
  readonly #chooser: LaneChooser;
  readonly #onError: (error: unknown) => void;
  readonly #stopping = new AbortController();
  #worker: Worker | undefined;

  constructor(lanes: Lanes, chooser: LaneChooser, onError: (error: unknown) => void) {
    this.#lanes = lanes;
    this.#chooser = chooser;
    this.#onError = onError;
    void this.#startWhenNeeded();
  }

  async close(): Promise<void> {
    this.#stopping.abort();
    if (this.#worker) await atMost(CLOSE_MS, this.#worker.close());
  }

  async #startWhenNeeded(): Promise<void> {
    const { signal } = this.#stopping;
    const { store, plain } = this.#lanes;
    const { connection, prefix, settings, skipVersionCheck } = plain.opts;
    try {
      while (!signal.aborted && !(await store.run("hasTicks").catch(() => 0))) await sleep(LOOK_MS, signal);
      if (signal.aborted) return;
      const options = { connection, prefix, settings, skipVersionCheck, ...STALLS };
      this.#worker = new Worker(store.sideQueue, (tick, token) => this.#route(tick, token), options);
      this.#worker.on("error", this.#onError);
    } catch (error) {
      this.#onError(error);
    }
  }

  async #route(tick: Job, token = ""): Promise<never> {
    const { id = "" } = tick;
    const { store, plain } = this.#lanes;
    try {
      const { lane, tag } = await this.#chooser.choose(id, {});
      const stored = await (await plain.backend.client).hget(store.keyOf(store.sideQueue, id), "opts");
      const { repeat, repeatJobKey, prevMillis, delay, ...options } = JSON.parse(stored ?? "{}");
      await this.#lanes.join(lane);
      await store.run("handOver", lane, id, token, JSON.stringify({ ...options, rampline: tag }));
    } catch (error) {
      this.#onError(error);
      await tick.moveToDelayed(Date.now() + RETRY_MS, token);
    }
    // Tells BullMQ that the job has left its hands.
    throw new DelayedError();
  }
}
