import { setTimeout as sleep } from "node:timers/promises";
import type { DeploymentHandle, StatusAnswer } from "../../client/index.ts";
import { hasStatus } from "../../contract/spellings.ts";
import { quote } from "../../core/words.ts";
import type { Narrator } from "./narrator.ts";
import type { Shop } from "./shop.ts";

export interface Stage {
  handle: DeploymentHandle;
  shop: Shop;
  narrator: Narrator;
  speed: number;
  signal: AbortSignal;
}

const LOOK_MS = 250;
const INTERVAL_MS = 5000;
const PERCENTAGES = [5, 25, 50];

/** Narrates what the server says, until it is what was waited for. */
export async function watch(
  { handle, narrator, signal }: Stage,
  until: (status: StatusAnswer) => boolean,
): Promise<void> {
  for (;;) {
    const status = await handle.status({ signal });
    await narrator.observe(status);
    if (until(status)) return;
    await sleep(LOOK_MS, undefined, { signal });
  }
}

async function startWorker({ shop, narrator }: Stage, buildId: string, failsEvery: number): Promise<void> {
  await shop.startWorker(buildId, failsEvery);
  const message = `Started a simulated worker of build ${quote(buildId)}, which fails 1 task in ${failsEvery}.`;
  await narrator.tell({ event: "worker", buildId, message });
}

const isSettled = ({ rollout, versions }: StatusAnswer): boolean =>
  rollout?.endTime !== undefined && !versions.some((version) => hasStatus(version, "DRAINING"));

async function rollOut(stage: Stage, buildId: string, failsEvery: number, holdSeconds: number): Promise<void> {
  const { handle, speed, signal } = stage;
  const intervalEndsAt = Date.now() + INTERVAL_MS / speed;
  await watch(stage, () => Date.now() >= intervalEndsAt);
  await startWorker(stage, buildId, failsEvery);
  await handle.rollout.start(buildId, {
    steps: PERCENTAGES.map((percentage) => ({ percentage, holdSeconds })),
    signal,
  });
  await watch(stage, isSettled);
}

/** A good rollout and then a bad one. How each ends is up to the server. */
export async function play(stage: Stage): Promise<void> {
  await startWorker(stage, "v1", 100);
  await stage.handle.setCurrentVersion("v1", { signal: stage.signal });
  await stage.shop.open();
  await rollOut(stage, "v2", 100, 9 / stage.speed);
  // These holds do not shrink with the speed, since reports come no faster.
  await rollOut(stage, "v3", 5, 30);
}
