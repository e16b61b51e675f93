import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import type { Rampline } from "../../client/index.ts";
import { tellError } from "../format.ts";
import { connect, keepToken, linkTo, readPageState, type Session } from "../session.ts";
import { Namespace } from "./namespace.tsx";
import { SignIn } from "./sign-in.tsx";

/** A link may hold a token or a namespace that the client refuses. */
function tryToConnect(session: Session | null): { client?: Rampline; problem?: string } {
  try {
    return session ? { client: connect(session) } : {};
  } catch (error) {
    return { problem: tellError(error) };
  }
}

export function App(): VNode {
  const [{ session, namespace, deployment }, setPageState] = useState(readPageState);
  const [whySignedOut, setWhySignedOut] = useState<string>();
  const { client, problem } = useMemo(() => tryToConnect(session), [session?.token, namespace]);
  useEffect(() => {
    const follow = (): void => setPageState(readPageState());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);

  function signIn(next: Session): void {
    keepToken(next.token);
    history.replaceState(null, "", linkTo(next.namespace, next.namespace === namespace ? deployment : null));
    setPageState(readPageState());
  }

  function signOut(why?: string): void {
    keepToken(null);
    document.title = "Rampline";
    setWhySignedOut(why);
    setPageState(readPageState());
  }

  if (!client) return <SignIn namespace={namespace} problem={problem ?? whySignedOut} onSignIn={signIn} />;
  return <Namespace key={`${namespace} ${session?.token}`} client={client} chosen={deployment} onSignOut={signOut} />;
}
