import * as z from "zod/mini";
import { badUsage } from "../errors.ts";
import { nameFile, readText, writeAtomically } from "../files.ts";

/** Other fields are ignored, so that the output of `plan --json` is a plan file too. */
const PlanFile = z.object({ namespace: z.string(), plan: z.string() });
type PlanFile = z.infer<typeof PlanFile>;

export const writePlan = (path: string, saved: PlanFile): Promise<void> =>
  writeAtomically({ path, flag: "--out" }, (append) => append(`${JSON.stringify(saved)}\n`));

export async function readPlan(path: string): Promise<PlanFile> {
  const text = await readText(path, 'a file that "rampline plan --out" wrote');
  try {
    return PlanFile.parse(JSON.parse(text));
  } catch {
    throw badUsage(
      `There is no saved plan in ${nameFile(path)}. "rampline plan --out" writes one, and a manifest goes after -f.`,
    );
  }
}
