import { QueueEvents, type QueueEventsOptions, type StreamReadRaw } from "bullmq";
import { Store } from "./store.ts";

/** Each blocking read ends after this long, so that the next includes new lanes. Their events are delayed, not lost. */
const READ_BLOCK_MS = 250;
const LAST_SEQUENCE = "18446744073709551615";

type Entry = [id: string, fields: string[]];

const timeOf = ([id]: Entry): number => Number.parseInt(id, 10);

/** BullMQ's QueueEvents, reading the streams of all lanes on one connection. */
export class VersionedQueueEvents<Result = unknown> extends QueueEvents<Result> {
  readonly #store: Store;
  readonly #cursors = new Map<string, string>();
  #start: string | undefined;

  constructor(name: string, options: QueueEventsOptions) {
    super(name, { ...options, autorun: false });
    this.#store = new Store(name, this.backend, options.prefix);
    this.#start = options.lastEventId === "$" ? undefined : options.lastEventId;
    this.backend.readEvents = () => this.#read();
    if (options.autorun ?? true) this.run().catch((error) => void (this.closing || this.emit("error", error)));
  }

  /** Once this resolves, no later event is missed. */
  override async waitUntilReady(): Promise<void> {
    await super.waitUntilReady();
    await this.#startId();
  }

  async #startId(): Promise<string> {
    if (this.#start !== undefined) return this.#start;
    const now = await this.#store.run("now");
    this.#start ??= `${now - 1}-${LAST_SEQUENCE}`;
    return this.#start;
  }

  async #read(): Promise<StreamReadRaw> {
    const start = await this.#startId();
    const keys = (await this.#store.run("lanes")).map((lane) => this.#store.keyOf(lane, "events"));
    const streams = keys.map((key) => ({ key, id: this.#cursors.get(key) ?? start }));
    const client = await this.backend.client;
    const read: [key: string, entries: Entry[]][] = (await client.xread(streams, { BLOCK: READ_BLOCK_MS })) ?? [];
    for (const [key, entries] of read) this.#cursors.set(key, entries.at(-1)?.[0] ?? start);
    return [[this.name, read.flatMap(([, entries]) => entries).sort((a, b) => timeOf(a) - timeOf(b))]];
  }
}
