import { DelayedError, type Job, Worker } from "bullmq";
import { sleep, waitAtMost } from "../../client/timing.ts";
import type { LaneChooser } from "../shared/lane-chooser.ts";
import type { Lanes } from "./lanes.ts";

const CHECK_MS = 500;
const RETRY_MS = 1000;
const SHUTDOWN_MS = 3000;
/** Short, since routing a tick takes only a moment: if its process dies, another soon takes the tick over. */
const STALL_OPTIONS = { lockDuration: 5000, stalledInterval: 2500, maxStalledCount: 1_000_000 };

/** Moves each tick (a job that a scheduler fires) from the side queue to a lane. Its Worker starts with the first. */
export class TickRouter {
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
    await waitAtMost(SHUTDOWN_MS, this.#worker?.close());
  }

  async #startWhenNeeded(): Promise<void> {
    const { signal } = this.#stopping;
    const { store, plain } = this.#lanes;
    const { connection, prefix, settings, skipVersionCheck } = plain.opts;
    try {
      while (!signal.aborted && !(await store.run("hasTicks").catch(() => 0))) await sleep(CHECK_MS, signal);
      if (signal.aborted) return;
      const options = { connection, prefix, settings, skipVersionCheck, ...STALL_OPTIONS };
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
      await this.#lanes.register(lane);
      await store.run("handOver", lane, id, token, JSON.stringify({ ...options, rampline: tag }));
    } catch (error) {
      this.#onError(error);
      await tick.moveToDelayed(Date.now() + RETRY_MS, token);
    }
    // The job was moved or delayed above. This error stops BullMQ from also marking it completed or failed.
    throw new DelayedError();
  }
}
