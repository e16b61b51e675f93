import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { VersionedOptions } from "../../../src/adapters/shared/service.ts";
import type { Address, Driver, Task } from "./driver.ts";

export interface WorkerSettings {
  address: Address;
  service: VersionedOptions;
  gateFile: string;
  atOnce: number;
}

/** One attempt at a job, printed as a line of JSON. */
export interface Run extends Task {
  id: string;
  build: string | null;
  at: number;
}

export async function runWorker(driver: Driver): Promise<void> {
  const { address, service, gateFile, atOnce }: WorkerSettings = JSON.parse(process.argv[2]);
  const parent = process.ppid;
  setInterval(() => process.ppid !== parent && process.exit(1), 1000).unref();

  const queue = await driver.open(address, service);
  // There is no call to exit: whatever the adapter leaves open keeps the process alive, and fails the test.
  process.once("SIGTERM", () => queue.close());

  const attempts = new Map<string, number>();
  await queue.work(async (task, id) => {
    const { label, step, gated, failures = 0 } = task;
    while (gated && !existsSync(gateFile)) await sleep(50);
    console.log(JSON.stringify({ ...task, id, build: service.buildId, at: Date.now() }));
    attempts.set(id, (attempts.get(id) ?? 0) + 1);
    if (attempts.get(id) <= failures) throw new Error(`${label} failed`);
    if (step < 3) await queue.add({ label, step: step + 1 }, { executionId: label, closesExecution: step === 2 });
  }, atOnce);
  console.log("working");
}
