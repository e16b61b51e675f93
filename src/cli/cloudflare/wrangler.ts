import { spawn } from "node:child_process";
import { once } from "node:events";
import { createRequire } from "node:module";
import { text } from "node:stream/consumers";
import * as z from "zod/mini";
import { CliError, ExitCode } from "../errors.ts";

interface RunOptions {
  /** Text for standard input, which also keeps wrangler from asking questions. */
  input?: string;
  capture?: boolean;
}

/** The wrangler that this package depends on, run on one configuration file. */
export class Wrangler {
  readonly #configFile: string;
  readonly #output: NodeJS.WriteStream;

  constructor(configFile: string, output: NodeJS.WriteStream) {
    this.#configFile = configFile;
    this.#output = output;
  }

  async run(args: string[], { input, capture }: RunOptions = {}): Promise<string> {
    // Wrangler's main module, not its bin script: that exits with 0 when a signal has killed the real program.
    const program = createRequire(import.meta.url).resolve("wrangler");
    const child = spawn(process.execPath, ["--no-warnings", program, ...args, "--config", this.#configFile], {
      stdio: [input === undefined ? "inherit" : "pipe", capture ? "pipe" : this.#output, "inherit"],
      // Any other log level hides the JSON, or mixes text into it.
      env: capture ? { ...process.env, WRANGLER_LOG: "log" } : process.env,
    });
    // If wrangler exits without reading, its exit code tells why.
    child.stdin?.on("error", () => {}).end(input);
    const interrupt = () => child.kill("SIGKILL");
    process.on("SIGINT", interrupt).on("SIGTERM", interrupt);
    const [stdout, [code]] = await Promise.all([child.stdout ? text(child.stdout) : "", once(child, "close")]);
    process.off("SIGINT", interrupt).off("SIGTERM", interrupt);
    if (code === 0) return stdout;
    const outcome = code === null ? "was interrupted. Deploy" : "failed. Fix the cause shown above and deploy";
    process.stderr.write(stdout);
    throw new CliError(
      ExitCode.unexpected,
      `"wrangler ${args.join(" ")}" ${outcome} again: every step can be repeated.`,
    );
  }

  /** Runs a command that prints a JSON array. */
  async list<T>(args: string[], item: z.ZodMiniType<T>): Promise<T[]> {
    const stdout = await this.run(args, { input: "", capture: true });
    try {
      // Notices, such as the one about a proxy, may come first.
      return z.array(item).parse(JSON.parse(stdout.slice(stdout.search(/^\[/m))));
    } catch {
      throw new CliError(ExitCode.unexpected, `"wrangler ${args.join(" ")}" did not print a list, but: ${stdout}`);
    }
  }
}
