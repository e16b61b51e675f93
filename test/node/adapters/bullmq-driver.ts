import * as plain from "bullmq";
import { versioned } from "../../../src/adapters/bullmq/index.ts";
import type { Driver } from "./driver.ts";

export const driver: Driver = {
  tickMs: 1000,

  async open({ brokerUrl, space, queue: name }, service) {
    const { Queue, Worker } = service ? versioned(service) : plain;
    const { hostname: host, port } = new URL(brokerUrl);
    const options = { connection: { host, port: Number(port) }, prefix: space };
    const queue = new Queue(name, options);
    const workers = [];
    const lanes = new Map<string, plain.Queue>();
    return {
      async add(task, { id, delayMs, ...rest } = {}) {
        // A finished job that was kept would hide a second copy of itself.
        await queue.add("task", task, { ...rest, jobId: id, delay: delayMs, removeOnComplete: true });
      },
      async schedule(task) {
        await queue.upsertJobScheduler("tick", { every: driver.tickMs }, { name: "task", data: task });
      },
      async work(handler, concurrency) {
        const worker = new Worker(name, (job) => handler(job.data, job.id), { ...options, concurrency });
        workers.push(worker);
        await worker.waitUntilReady();
      },
      count(lane) {
        if (!lanes.has(lane)) lanes.set(lane, new plain.Queue(lane, { ...options, skipMetasUpdate: true }));
        return lanes.get(lane).getJobCountByTypes("waiting", "prioritized", "delayed", "active");
      },
      async close() {
        await Promise.all(workers.map((worker) => worker.close()));
        await Promise.all([queue, ...lanes.values()].map((one) => one.close()));
      },
    };
  },
};
