#!/usr/bin/env node
import { run } from "./program.ts";

// A write reports its own failure, and a reader that has gone is no reason to crash.
for (const stream of [process.stdout, process.stderr]) stream.on("error", () => {});

await run(process.argv.slice(2));
