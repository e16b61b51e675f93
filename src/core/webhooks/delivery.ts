import type { EventType } from "./webhook.ts";

export const TIMEOUT_SECONDS = 10;
/** The most messages that wait for one webhook. Beyond it, the oldest is dropped. */
export const MOST_QUEUED = 500;

const RETRY_SECONDS = [5, 30, 120, 600, 1800, 7200, 18_000, 36_000, 86_400];
const GONE = 410;

/** One message to one webhook. */
export interface Delivery {
  id: string;
  type: EventType;
  body: string;
  /** Its place in the queue. */
  order: number;
  attempts: number;
  dueAt: number;
}

/** The receiver's status, or why there was none. */
export type Reply = number | "timeout" | "unreachable";

export const DELIVERY_STATES = ["DELIVERED", "RETRYING", "FAILED"] as const;

export interface Attempt {
  messageId: string;
  type: EventType;
  time: number;
  number: number;
  state: (typeof DELIVERY_STATES)[number];
  status: number | null;
  message: string;
  retryAt: number | null;
}

function tellReply(reply: Reply): string {
  if (reply === "timeout") return `No answer within ${TIMEOUT_SECONDS} s.`;
  if (reply === "unreachable") return "Could not connect. Check the host, the port and the certificate.";
  const isRedirect = reply >= 300 && reply < 400;
  return `Answered ${reply}.${isRedirect ? " Redirects are not followed: create a webhook with the final URL." : ""}`;
}

/** `jitter` is in [0, 1), and lengthens a wait by up to a tenth. */
export function judgeAttempt({ id, type, attempts }: Delivery, reply: Reply, now: number, jitter: number): Attempt {
  const status = typeof reply === "number" ? reply : null;
  const isDelivered = status !== null && status >= 200 && status < 300;
  const wait = isDelivered || status === GONE ? undefined : RETRY_SECONDS[attempts];
  return {
    messageId: id,
    type,
    time: now,
    number: attempts + 1,
    state: isDelivered ? "DELIVERED" : wait === undefined ? "FAILED" : "RETRYING",
    status,
    message: tellReply(reply),
    retryAt: wait === undefined ? null : now + Math.round(wait * (1000 + 100 * jitter)),
  };
}
