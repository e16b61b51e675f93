import { Rampline } from "../client/index.ts";

export interface Session {
  token: string;
  namespace: string;
}

export interface PageState {
  session: Session | null;
  /** The namespace in the page's URL, which is known before anyone signs in. */
  namespace: string;
  deployment: string | null;
}

// A browser may forbid storage. The token then lasts as long as the page.
let tokenInMemory: string | null = null;

export function keepToken(token: string | null): void {
  tokenInMemory = token;
  try {
    if (token === null) sessionStorage.removeItem("token");
    else sessionStorage.setItem("token", token);
  } catch {}
}

function keptToken(): string | null {
  try {
    return sessionStorage.getItem("token") ?? tokenInMemory;
  } catch {
    return tokenInMemory;
  }
}

export const linkTo = (namespace: string, deployment: string | null): string =>
  `#${new URLSearchParams({ namespace, ...(deployment !== null && { deployment }) })}`;

/** Reads the URL's fragment. A token in it is stored and removed from the URL at once. */
export function readPageState(): PageState {
  const fields = new URLSearchParams(location.hash.slice(1));
  const [namespace, deployment] = [fields.get("namespace") || "default", fields.get("deployment") || null];
  const linked = fields.get("token");
  if (linked !== null) {
    history.replaceState(null, "", linkTo(namespace, deployment));
    // No token holds a space, so one here was a plus that the link did not escape.
    keepToken(linked.replaceAll(" ", "+") || null);
  }
  const token = keptToken();
  return { session: token === null ? null : { token, namespace }, namespace, deployment };
}

// No retries: the next poll repeats a failed read, and the user decides whether to repeat a change.
export const connect = (session: Session): Rampline =>
  new Rampline({ ...session, url: location.origin, identity: "dashboard", retries: 0, timeoutMs: 8000 });
