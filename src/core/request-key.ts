import { Refusal } from "./refusal.ts";
import { quote } from "./words.ts";

/** What makes a write safe to retry. */
export interface RequestKey {
  /** The route that the request was sent to, with its path's parameters. */
  scope: string;
  requestId: string;
  requestHash: string;
}

export function checkSameRequest(key: RequestKey, storedHash: string): void {
  if (key.requestHash === storedHash) return;
  throw new Refusal(
    "REQUEST_ID_REUSED",
    `requestId ${quote(key.requestId)} was used here for a different request. Use a new requestId for each new request.`,
  );
}
