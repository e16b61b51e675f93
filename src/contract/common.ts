import { z } from "zod";
import { REASONS, type Reason } from "../core/refusal.ts";

const isReason = (text: string): text is Reason => Object.hasOwn(REASONS, text);

export const ErrorAnswer = z.object({
  code: z.int().meta({ description: "A gRPC status code." }),
  message: z.string().meta({ description: "Names the blocker and the way out." }),
  reason: z.enum(Object.keys(REASONS).filter(isReason)),
});
export type ErrorAnswer = z.infer<typeof ErrorAnswer>;

export const EmptyAnswer = z.object({});

export const Time = z.string().meta({ format: "date-time" });

export const WireVersion = z.object({ deploymentName: z.string(), buildId: z.string() });

export const WireQueue = z.object({ name: z.string(), type: z.string() });
