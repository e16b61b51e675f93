import { setTimeout as sleep } from "node:timers/promises";
import type { PollAnswer } from "../../src/contract/routing.ts";
import { TestServer } from "../../test/support/server.ts";
import { send } from "../client.ts";
import { format, spread } from "../figures.ts";

const POLLERS = 1000;
const CHANGES = 7;
const WAIT_SECONDS = 20;
/** Long enough for every poller that was answered to be waiting again. */
const SETTLE_MS = 4000;
const TARGET_MS = 1000;

/** How long a change takes to reach 1,000 long polls. Each poller has its own connection, and polls again at once. */
export async function run(): Promise<void> {
  const server = await TestServer.start();
  try {
    await measure(server);
  } finally {
    await server.stop();
  }
}

function poll(server: TestServer, n: number, cursor?: string): Promise<PollAnswer> {
  const deploymentOptions = { deploymentName: "shop", buildId: n % 2 ? "v2" : "v1" };
  const body = { identity: `worker-${n}`, deploymentOptions, cursor, waitSeconds: WAIT_SECONDS };
  return send(server, "task-queues/orders/poll", body);
}

async function measure(server: TestServer): Promise<void> {
  for (let n = 0; n < POLLERS; n++) await poll(server, n);
  await send(server, "worker-deployments/shop/set-current-version", { buildId: "v1" });
  const { cursor: first } = await poll(server, 0);

  // Change number n sets the ramp to n percent.
  const heardAt = Array.from({ length: CHANGES + 1 }, () => [] as number[]);
  const follow = async (n: number): Promise<void> => {
    for (let cursor = first, heard = 0; heard < CHANGES; ) {
      const answer = await poll(server, n, cursor);
      cursor = answer.cursor;
      while (heard < (answer.versioningInfo.rampingVersionPercentage ?? 0)) heardAt[++heard]?.push(performance.now());
    }
  };
  const acknowledgedAt: number[] = [];
  const change = async (): Promise<void> => {
    for (let percentage = 1; percentage <= CHANGES; percentage++) {
      await sleep(SETTLE_MS + Math.random() * TARGET_MS);
      await send(server, "worker-deployments/shop/set-ramping-version", { buildId: "v2", percentage });
      acknowledgedAt.push(performance.now());
    }
  };
  await Promise.all([change(), ...Array.from({ length: POLLERS }, (_, n) => follow(n))]);

  const reached = (share: number): number[] =>
    acknowledgedAt.map((time, at) => (heardAt[at + 1]?.[Math.ceil(share * POLLERS) - 1] ?? Number.NaN) - time);
  console.log(`${format(POLLERS)} pollers on one isolate, ${CHANGES} changes; median (lowest to highest change)`);
  console.log(`half had heard after ${spread(reached(0.5))} ms, and all after ${spread(reached(1))} ms`);
  const verdict = Math.max(...reached(0.99)) <= TARGET_MS ? "met" : "MISSED";
  console.log(
    `99% had heard after ${spread(reached(0.99))} ms; target at most ${format(TARGET_MS)} each time: ${verdict}`,
  );
}
