// Node has no file locks, and process ids are reused. So a server claims the folder with a file that names a loopback
// port on which it answers: once the server dies, nothing answers and the claim is void. Each server writes its claim
// before it checks the others, so of two that start together at least one sees the other.
import { readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { CliError, codeOf, ExitCode } from "../errors.ts";
import { listen } from "./address.ts";

const LOOPBACK = "127.0.0.1";
/** How long to wait for the folder: enough for a server that is stopping to finish. */
const WAIT_MS = 1500;

/** Holds the folder against other servers on this machine, until the returned function is called. */
export async function lockFolder(folder: string): Promise<() => void> {
  // The port answers with the folder's inode, so claim files in a copy of the folder do not lock the copy.
  const { dev, ino } = statSync(folder, { bigint: true });
  const identity = `rampline ${dev}:${ino}`;
  const responder = createServer((socket) => socket.on("error", () => socket.destroy()).end(identity)).unref();
  const { port } = await listen(responder, LOOPBACK, 0);
  const withdraw = () => rmSync(claimFile(folder, port), { force: true });

  const deadline = Date.now() + WAIT_MS;
  do {
    writeFileSync(claimFile(folder, port), "");
    if (!(await hasOtherLiveClaim(folder, port, identity))) {
      return () => {
        withdraw();
        responder.close();
      };
    }
    withdraw();
    await sleep(20 + Math.random() * 100);
  } while (Date.now() < deadline);

  responder.close();
  throw new CliError(
    ExitCode.conflict,
    `The data folder ${folder} is in use by another Rampline server. Stop it, or choose another folder with --data.`,
  );
}

function claimFile(folder: string, port: number): string {
  return join(folder, `rampline-${port}.lock`);
}

async function hasOtherLiveClaim(folder: string, ownPort: number, identity: string): Promise<boolean> {
  for (const name of readdirSync(folder)) {
    const port = Number(/^rampline-(\d+)\.lock$/.exec(name)?.[1]);
    if (!port || port === ownPort) continue;
    if (await isLive(port, identity)) return true;
    rmSync(claimFile(folder, port), { force: true });
  }
  return false;
}

async function isLive(port: number, identity: string): Promise<boolean> {
  try {
    // Our side is closed at once, so that an unrelated program which now has the port hangs up too.
    const socket = connect({ host: LOOPBACK, port, signal: AbortSignal.timeout(WAIT_MS) }).end();
    return (await text(socket)) === identity;
  } catch (error) {
    // A time-out counts as live: a suspended server accepts the connection but does not answer.
    return codeOf(error) === "ABORT_ERR";
  }
}
