import { z } from "zod";

export const ExportAnswer = z.object({
  version: z.int().meta({ description: "Of the file format." }),
  records: z.array(z.object({ kind: z.string(), row: z.unknown() })),
  nextPageToken: z.string().optional(),
});
export type ExportAnswer = z.infer<typeof ExportAnswer>;

export const ImportAnswer = z.object({
  loaded: z.int().meta({ description: "How many of the file's records are stored. Send the next from here." }),
  finished: z.boolean(),
  nextPageToken: z.string().optional(),
});
export type ImportAnswer = z.infer<typeof ImportAnswer>;
