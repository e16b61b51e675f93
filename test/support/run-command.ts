import { Readable, Writable } from "node:stream";
import { run } from "../../src/cli/program.ts";
import { environmentWith, type Finished } from "./server.ts";

interface RunOptions {
  env?: NodeJS.ProcessEnv;
  cwd?: string;
  /** Standard input, chunk by chunk. */
  stdin?: Buffer[];
}

function collector(): Writable & { text: string } {
  const stream = Object.assign(new Writable({ write: collect }), { text: "" });
  function collect(chunk: Buffer, _: string, done: () => void): void {
    stream.text += chunk;
    done();
  }
  return stream;
}

/** Returns a function that puts the originals back. */
function replaceOnProcess(parts: object): () => void {
  const originals = Object.keys(parts).map((name) => [name, Object.getOwnPropertyDescriptor(process, name)]);
  for (const [name, value] of Object.entries(parts)) Object.defineProperty(process, name, { value });
  return () => void Object.defineProperties(process, Object.fromEntries(originals));
}

async function runAlone(args: string[], { env, cwd, stdin = [] }: RunOptions): Promise<Finished> {
  const [stdout, stderr, home] = [collector(), collector(), process.cwd()];
  if (cwd) process.chdir(cwd);
  const restore = replaceOnProcess({ stdout, stderr, stdin: Readable.from(stdin), env: environmentWith(env) });
  try {
    await run(args);
    return { code: Number(process.exitCode ?? 0), stdout: stdout.text, stderr: stderr.text };
  } finally {
    process.exitCode = undefined;
    restore();
    process.chdir(home);
  }
}

let lastRun: Promise<unknown> = Promise.resolve();

/**
 * Runs a `rampline` command line in this process. Commands share `process`, so they take turns.
 * One that handles signals, or that waits while another runs, needs a process of its own.
 */
export function runCommand(args: string[], options: RunOptions = {}): Promise<Finished> {
  const finished = lastRun.then(() => runAlone(args, options));
  lastRun = finished.catch(() => {});
  return finished;
}
