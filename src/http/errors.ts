import type { z } from "zod";
import type { ErrorAnswer } from "../contract/common.ts";
import { GRPC, REASONS, type Reason, Refusal, type Refused } from "../core/refusal.ts";
import { quote } from "../core/words.ts";

const STATUS_OF_CODE = {
  [GRPC.INVALID_ARGUMENT]: 400,
  [GRPC.NOT_FOUND]: 404,
  [GRPC.ALREADY_EXISTS]: 409,
  [GRPC.PERMISSION_DENIED]: 403,
  [GRPC.RESOURCE_EXHAUSTED]: 429,
  [GRPC.FAILED_PRECONDITION]: 400,
  [GRPC.UNIMPLEMENTED]: 405,
  [GRPC.UNAVAILABLE]: 503,
  [GRPC.UNAUTHENTICATED]: 401,
};

const statusOf = (reason: Reason): number => (reason === "TOO_LARGE" ? 413 : STATUS_OF_CODE[REASONS[reason]]);

export const spellError = ({ reason, message }: Refused): ErrorAnswer => ({ code: REASONS[reason], message, reason });

export function errorResponse(refused: Refused, headers: Record<string, string> = {}, details: object = {}): Response {
  const status = statusOf(refused.reason);
  return Response.json(
    { ...spellError(refused), ...details },
    {
      status,
      headers: {
        ...headers,
        ...(status === 503 && { "retry-after": "1" }),
        ...(status === 401 && { "www-authenticate": "Bearer" }),
      },
    },
  );
}

function nameField(path: readonly PropertyKey[]): string {
  const steps = path.map((step) => {
    if (typeof step === "number") return `[${step}]`;
    return /^\w{1,100}$/.test(String(step)) ? `.${String(step)}` : `[${quote(String(step))}]`;
  });
  return steps.join("").replace(/^\./, "") || "The body";
}

function explain(issue: z.core.$ZodRawIssue): string {
  if (issue.code === "invalid_value") return `must be one of ${issue.values.join(", ")}`;
  if (issue.code !== "invalid_type") return "is not valid; see /openapi.json";
  if (issue.input === undefined) return "is required";
  return `must be ${/^[aeiou]/.test(issue.expected) ? "an" : "a"} ${issue.expected}`;
}

export function parse<Output>(schema: z.ZodType<Output>, value: unknown): Output {
  const result = schema.safeParse(value, { error: explain });
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const reason: Reason = (issue?.code === "custom" && issue.params?.reason) || "INVALID_ARGUMENT";
  throw new Refusal(
    reason,
    `${nameField(issue?.path ?? [])} ${issue?.message.replace(/^Invalid input.*/, "is not valid")}.`,
  );
}
