import type { VNode } from "preact";
import type { WireChange } from "../../client/index.ts";
import { secondsBetween, span } from "../format.ts";
import { headline, movesRouting, tellDetails } from "../history-words.ts";
import { Card } from "./parts.tsx";

const toneOf = (change: WireChange): string =>
  change.kind === "ROLLBACK" ? "bad" : change.kind === "ROLLOUT_COMPLETE" ? "good" : movesRouting(change) ? "note" : "";

export function History({ changes, now, onMore }: { changes: WireChange[]; now: string; onMore?(): void }): VNode {
  return (
    <Card title="History">
      <ol class="history">
        {changes.map((change) => (
          <li key={change.number} class={toneOf(change)}>
            <div>
              <p>{headline(change)}</p>
              <p class="muted small">{tellDetails(change)}</p>
            </div>
            <time class="muted small" dateTime={change.time} title={new Date(change.time).toString()}>
              {span(secondsBetween(change.time, now), 1)} ago
            </time>
          </li>
        ))}
      </ol>
      {onMore && (
        <button type="button" class="quiet" onClick={onMore}>
          Show older
        </button>
      )}
    </Card>
  );
}
