import { env } from "cloudflare:workers";
import { createWorker } from "../../../../src/http/worker.ts";
import { DeploymentObject, ExecutionShard } from "../../../../src/index.ts";
import { openDatabase } from "../../../../src/store/database.ts";
import { EdgeCache } from "../../../../src/store/edge-cache.ts";
import { ensureShardCount } from "../../../../src/store/namespaces.ts";
import { construct } from "../cluster.ts";
import { simulatedObjects } from "../object-binding.ts";
import { databaseOn, storageFor } from "../shared-sqlite.ts";
import { LONGEST_DELAY_MS } from "./network.ts";

export const EDGES = ["e0", "e1", "e2"];
export const SHARDS = ["s0", "s1", "s2"];
export const ADMIN_TOKEN = "admin-token";
const OBJECTS = ["d", ...SHARDS];
const NO_ANSWER = { status: 0, body: {} };

/** Keeps its body as text. A real body is read by the event loop, which no seed orders. */
export class PlainResponse extends Response {
  constructor(body, init) {
    super(null, init);
    this.sent = body;
  }

  static json(value, init) {
    return new PlainResponse(JSON.stringify(value), init);
  }
}

/** The real Worker on several edges, a real deployment object "d" and real shards, each with a cache of its own. */
export class Platform {
  /** Called after each write to D1, with whether its sender still waited for it. */
  onCommit = () => {};
  /** Set when a shard may have written. */
  shardsTouched = false;
  #real;
  #net;
  #random;
  #nodes = new Map();
  #downUntil = 0;

  constructor(real, net, random) {
    this.#real = real;
    this.#net = net;
    this.#random = random;
  }

  async setUp(alterSchema) {
    const real = this.#real;
    for (const { queries } of env.MIGRATIONS) for (const sql of queries) real.sql.exec(sql);
    if (alterSchema) real.sql.exec(alterSchema);
    await ensureShardCount(openDatabase(databaseOn(real, async (_, run) => run())), "n", SHARDS.length, this.#net.now);
    for (const name of OBJECTS) this.#boot(name, this.#storageOf(name));
    for (const name of EDGES) this.#boot(name);
  }

  #storageOf(name) {
    const storage = storageFor(this.#real, name);
    const { transactionSync } = storage;
    storage.transactionSync = (work) => {
      this.shardsTouched ||= name !== "d";
      return transactionSync(work);
    };
    storage.setAlarm = async (time) => {
      storage.alarmAt = time;
      const isLate = this.#net.faultRate > 0 && this.#random.chance(10);
      if (isLate) this.#net.count("late alarm");
      const wait = time - this.#net.now + (isLate ? this.#random.below(LONGEST_DELAY_MS) : 0);
      this.#net.after(wait, () => storage.alarmAt === time && this.#ring(name));
    };
    return storage;
  }

  /** As on Cloudflare, an object runs one alarm at a time. */
  async #ring(name) {
    const node = this.#nodes.get(name);
    if (node.ringing) return;
    const { storage } = node;
    if (storage.alarmAt <= this.#net.now) storage.alarmAt = null;
    node.ringing = true;
    await node.object.alarm();
    node.ringing = false;
    if (storage.alarmAt !== null && storage.alarmAt <= this.#net.now) storage.setAlarm(storage.alarmAt);
  }

  #boot(name, storage) {
    const node = { name, storage, dead: false, unanswered: new Set(), troubledUntil: 0 };
    node.env = {
      RAMPLINE_TOKEN: ADMIN_TOKEN,
      DB: databaseOn(this.#real, (writes, run) => this.#query(node, writes, run)),
      ...simulatedObjects((to, method, args) => this.#call(node, to, method, args)),
    };
    node.ctx = { storage, blockConcurrencyWhile: (work) => work(), waitUntil() {} };
    const clock = this.#net.clockOf(node);
    const Class = name === "d" ? DeploymentObject : ExecutionShard;
    node.object = storage ? construct(Class, node.ctx, node.env, clock, new EdgeCache(clock)) : createWorker(clock);
    this.#nodes.set(name, node);
  }

  #query(node, writes, run) {
    const handle = (answer, isAwaited) => {
      try {
        answer({ value: run() });
      } catch (error) {
        return answer({ error });
      }
      if (writes) this.onCommit(isAwaited);
    };
    // Commits are few, and their faults matter most.
    const risks = { isDown: this.#net.now < this.#downUntil, riskFactor: writes ? 4 : 1 };
    return this.#net.call(node, writes ? "D1 commit" : "D1 read", handle, risks);
  }

  #call(caller, to, method, args) {
    const sent = structuredClone(args);
    return this.#net.call(caller, "object call", (answer) => {
      const { object, unanswered } = this.#nodes.get(to);
      const fail = () => answer({ error: new Error("Durable Object reset.") });
      unanswered.add(fail);
      object[method](...sent).then((value) => unanswered.delete(fail) && answer({ value: structuredClone(value) }));
    });
  }

  edge = (name) => this.#nodes.get(name);

  /** Status 0 means that the edge died first. */
  fetch(edge, { method, path, body, token }) {
    const bytes = new TextEncoder().encode(body ? JSON.stringify(body) : "");
    const request = new Request(`http://edge${path.startsWith("/") ? "" : "/api/v1/namespaces/n/"}${path}`, {
      method,
      headers: { "content-length": String(bytes.length), ...(token && { authorization: `Bearer ${token}` }) },
    });
    request.arrayBuffer = async () => bytes.buffer;
    return new Promise((resolve) => {
      const fail = () => resolve(NO_ANSWER);
      edge.unanswered.add(fail);
      Promise.resolve(edge.object.fetch(request, edge.env, edge.ctx)).then((response) => {
        edge.unanswered.delete(fail);
        resolve({ status: response.status, body: JSON.parse(response.sent) });
      });
    });
  }

  /** Memory goes and storage stays. An alarm that was cut short rings again. */
  #restart(name) {
    const node = this.#nodes.get(name);
    node.dead = true;
    for (const fail of node.unanswered) fail();
    node.unanswered.clear();
    this.#boot(name, node.storage);
    if (node.ringing) node.storage.setAlarm(this.#net.now);
  }

  /** One fault that belongs to no call. */
  strike() {
    const { pick, below } = this.#random;
    const [fault, act] = pick([
      ["deployment restart", () => this.#restart("d")],
      ["shard restart", () => this.#restart(pick(SHARDS))],
      ["edge restart", () => this.#restart(pick(EDGES))],
      ["doubled alarm", () => this.#ring(pick(OBJECTS))],
      ["doubled alarm", () => this.#ring("d")],
      ["D1 outage", () => (this.#downUntil = this.#net.now + below(2500))],
    ]);
    this.#net.count(fault);
    act();
  }
}
