import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import * as z from "zod/mini";
import { makeToken, TOKEN_NAME } from "../admin-token.ts";
import { CliError, ExitCode } from "../errors.ts";
import { packagePath } from "../package-files.ts";
import { readWorkerConfig, type WorkerConfig } from "../worker-config.ts";
import { Wrangler } from "./wrangler.ts";

interface DeployOptions {
  dryRun: boolean;
  replaceToken: boolean;
  token: string | undefined;
  /** Where wrangler's progress goes. */
  output: NodeJS.WriteStream;
}

export type Deployed = { secret: "dry-run" | "kept" | "given" } | { secret: "made"; token: string };

/** Every step can be repeated, so a deploy that was cut off is finished by the next one. */
export async function deploy(options: DeployOptions): Promise<Deployed> {
  const config = readWorkerConfig();
  const [database] = config.d1_databases;
  const folder = mkdtempSync(join(tmpdir(), "rampline-deploy-"));
  const configFile = join(folder, "wrangler.json");
  const wrangler = new Wrangler(configFile, options.output);
  try {
    writeConfig(configFile, config, database.database_id);
    if (options.dryRun) {
      await wrangler.run(["deploy", "--dry-run"]);
      return { secret: "dry-run" };
    }
    writeConfig(configFile, config, database.database_id ?? (await ensureDatabase(wrangler, database.database_name)));
    // Empty input stops wrangler from asking for confirmation. If that were declined, it would still exit with 0.
    await wrangler.run(["d1", "migrations", "apply", database.binding, "--remote"], { input: "" });
    await wrangler.run(["deploy"]);
    return await ensureToken(wrangler, options);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Writes a copy of the configuration with the database's id, which migrations need. The package may be read-only. */
function writeConfig(file: string, config: WorkerConfig, databaseId: string | undefined): void {
  const [database] = config.d1_databases;
  const copy = {
    ...config,
    build: undefined,
    main: packagePath(config.main),
    d1_databases: [{ ...database, database_id: databaseId, migrations_dir: packagePath(database.migrations_dir) }],
  };
  writeFileSync(file, JSON.stringify(copy));
}

async function ensureDatabase(wrangler: Wrangler, name: string): Promise<string> {
  const findId = async () => {
    const databases = await wrangler.list(["d1", "list", "--json"], z.object({ name: z.string(), uuid: z.string() }));
    return databases.find((database) => database.name === name)?.uuid;
  };
  const existing = await findId();
  if (existing) return existing;
  // Captured to hide wrangler's advice to edit the configuration, which does not apply here.
  await wrangler.run(["d1", "create", name, "--update-config=false"], { input: "", capture: true });
  const created = await findId();
  if (created) return created;
  throw new CliError(ExitCode.unexpected, `The D1 database "${name}" was created but is not listed yet. Deploy again.`);
}

async function ensureToken(wrangler: Wrangler, options: DeployOptions): Promise<Deployed> {
  const secrets = await wrangler.list(["secret", "list", "--format", "json"], z.object({ name: z.string() }));
  if (!options.replaceToken && secrets.some(({ name }) => name === TOKEN_NAME)) return { secret: "kept" };
  const token = options.token ?? makeToken();
  await wrangler.run(["secret", "put", TOKEN_NAME], { input: token });
  return options.token ? { secret: "given" } : { secret: "made", token };
}
