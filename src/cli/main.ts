#!/usr/bin/env node
import { run } from "./program.ts";

// `output` handles a failed write itself. With no listener, a closed pipe would also crash the process.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

await run(process.argv.slice(2));
