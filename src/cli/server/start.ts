import { readWorkerConfig } from "../worker-config.ts";
import { checkAddress } from "./address.ts";
import { keptToken, prepareDataFolder } from "./data-folder.ts";
import { lockFolder } from "./folder-lock.ts";
import { startRuntime } from "./runtime.ts";

export interface ServerOptions {
  /** 0 picks a free port. */
  port: number;
  host: string;
  dataDir: string;
  /** The admin token. Without one, a token is made and kept in the data folder. */
  token?: string | undefined;
}

export interface RunningServer {
  url: string;
  token: string;
  dataDir: string;
  /** Rejects if the runtime dies before `stop` is called. */
  crashed: Promise<never>;
  stop(): Promise<void>;
}

/** Migrates the data folder and serves the Worker's bundle from it. Signals are left to the caller. */
export async function startServer(options: ServerOptions): Promise<RunningServer> {
  const config = readWorkerConfig();
  const dataDir = prepareDataFolder(options.dataDir);
  const unlock = await lockFolder(dataDir);
  try {
    const host = await checkAddress(options.host, options.port);
    const token = options.token ?? (await keptToken(dataDir));
    const { url, crashed, stop } = await startRuntime({ config, host, port: options.port, dataDir, token });
    return { url, token, dataDir, crashed, stop: () => stop().finally(unlock) };
  } catch (error) {
    unlock();
    throw error;
  }
}
