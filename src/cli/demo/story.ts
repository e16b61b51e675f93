import { setTimeout as sleep } from "node:timers/promises";
import type { DeploymentHandle, StatusAnswer } from "../../client/index.ts";
import { hasStatus } from "../../contract/spellings.ts";
import { quote } from "../../core/words.ts";
import type { Narrator } from "./narrator.ts";
import type { Shop } from "./shop.ts";

export interface DemoContext {
  handle: DeploymentHandle;
  shop: Shop;
  narrator: Narrator;
  speed: number;
  signal: AbortSignal;
}

const POLL_MS = 250;
const PAUSE_MS = 5000;
const PERCENTAGES = [5, 25, 50];

/** Polls the deployment's status and narrates its changes, until `until` holds. */
export async function watch(
  { handle, narrator, signal }: DemoContext,
  until: (status: StatusAnswer) => boolean,
): Promise<void> {
  for (;;) {
    const status = await handle.status({ signal });
    await narrator.observe(status);
    if (until(status)) return;
    await sleep(POLL_MS, undefined, { signal });
  }
}

async function startWorker({ shop, narrator }: DemoContext, buildId: string, failsEvery: number): Promise<void> {
  await shop.startWorker(buildId, failsEvery);
  const message = `Started a simulated worker of build ${quote(buildId)}, which fails 1 task in ${failsEvery}.`;
  await narrator.tell({ event: "worker", buildId, message });
}

const isSettled = ({ rollout, versions }: StatusAnswer): boolean =>
  rollout?.endTime !== undefined && !versions.some((version) => hasStatus(version, "DRAINING"));

async function rollOut(demo: DemoContext, buildId: string, failsEvery: number, holdSeconds: number): Promise<void> {
  const { handle, speed, signal } = demo;
  const pauseEndsAt = Date.now() + PAUSE_MS / speed;
  await watch(demo, () => Date.now() >= pauseEndsAt);
  await startWorker(demo, buildId, failsEvery);
  await handle.rollout.start(buildId, {
    steps: PERCENTAGES.map((percentage) => ({ percentage, holdSeconds })),
    signal,
  });
  await watch(demo, isSettled);
}

/** A good rollout and then a bad one. How each ends is up to the server. */
export async function play(demo: DemoContext): Promise<void> {
  await startWorker(demo, "v1", 100);
  await demo.handle.setCurrentVersion("v1", { signal: demo.signal });
  await demo.shop.startProducers();
  await rollOut(demo, "v2", 100, 9 / demo.speed);
  // These steps' holds do not shrink with `speed`: the guard needs workers' reports, which come no faster.
  await rollOut(demo, "v3", 5, 30);
}
