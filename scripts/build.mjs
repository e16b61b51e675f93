// Builds dist/worker.js, the one bundle that is served locally and deployed; dist/cli.js, the command; and dist/client.
// With --package it also writes dist/types, which is slower, and removes what earlier builds left.
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build, stop } from "esbuild";
import { dashboardPage } from "./dashboard-page.mjs";

const root = fileURLToPath(new URL("..", import.meta.url));
const { dependencies } = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));

const bundles = [
  {
    entryPoints: ["src/index.ts"],
    outfile: "dist/worker.js",
    target: "es2024",
    conditions: ["workerd", "worker"],
    external: ["cloudflare:*"],
    loader: { ".sql": "text" },
    servesDashboard: true,
  },
  {
    entryPoints: ["src/cli/main.ts"],
    outfile: "dist/cli.js",
    target: "node20",
    platform: "node",
    // These two are many small files, which every command would otherwise load at its start.
    external: Object.keys(dependencies).filter((name) => !["zod", "smol-toml"].includes(name)),
  },
  {
    entryPoints: {
      index: "src/client/index.ts",
      "bullmq/index": "src/adapters/bullmq/index.ts",
      "pg-boss/index": "src/adapters/pg-boss/index.ts",
    },
    outdir: "dist/client",
    // Shared chunks hold one copy of each error class, so that `instanceof` works across entry points.
    splitting: true,
    target: "es2022",
    platform: "neutral",
    packages: "external",
  },
];

// A server that starts during a build must find the old file or the new one, never half of one.
function writeAtomically({ path, text }) {
  if (existsSync(path) && readFileSync(path, "utf8") === text) return;
  const draft = join(root, `dist/${process.pid}.tmp`);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(draft, text, { mode: text.startsWith("#!") ? 0o755 : 0o644 });
  renameSync(draft, path);
}

function filesIn(folder) {
  const entries = readdirSync(folder, { recursive: true, withFileTypes: true });
  return entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
}

function declarations() {
  const drafts = join(root, `dist/${process.pid}.types.tmp`);
  const args = ["node_modules/typescript/bin/tsc", "-p", "tsconfig.types.json", "--outDir", drafts];
  try {
    const { status } = spawnSync(process.execPath, args, { cwd: root, stdio: ["ignore", process.stderr, "inherit"] });
    if (status !== 0) throw new Error("tsc could not write the declarations.");
    return filesIn(drafts).map((draft) => ({
      path: join(root, "dist/types", draft.slice(drafts.length)),
      // tsc leaves our ".ts" in the imports of declarations, where not every tool resolves it.
      text: readFileSync(draft, "utf8").replace(/("\.\.?\/[^"\n]*)\.ts"/g, '$1.js"'),
    }));
  } finally {
    rmSync(drafts, { recursive: true, force: true });
  }
}

function removeAllBut(files) {
  const kept = new Set(files.map(({ path }) => path));
  const found = ["dist/client", "dist/types"].flatMap((folder) => filesIn(join(root, folder)));
  for (const path of found) if (!kept.has(path)) rmSync(path, { force: true });
}

const common = { absWorkingDir: root, bundle: true, format: "esm", write: false, logLevel: "warning" };
const isEntry = ({ path }) => path.endsWith("index.js");
const forPackage = process.argv[2] === "--package";

async function buildBundle({ servesDashboard, ...bundle }) {
  const page = servesDashboard && { define: { DASHBOARD_PAGE: JSON.stringify(await dashboardPage(common)) } };
  return build({ ...common, ...bundle, ...page });
}

try {
  const results = await Promise.all(bundles.map(buildBundle));
  const files = [...results.flatMap((result) => result.outputFiles), ...(forPackage ? declarations() : [])];
  // An entry point is written after the chunks that it imports.
  for (const file of files.toSorted((a, b) => isEntry(a) - isEntry(b))) writeAtomically(file);
  if (forPackage) removeAllBut(files);
} catch (error) {
  // esbuild has already printed its own errors, with their source lines.
  if (!error.errors) console.error(`The build failed: ${error.message}`);
  process.exit(1);
}
await stop();
