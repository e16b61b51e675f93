import type { VNode } from "preact";
import { useCallback, useState } from "preact/hooks";
import type { BuildStatus, Rampline, StatusAnswer } from "../../client/index.ts";
import { QUEUE_TYPE } from "../../contract/spellings.ts";
import { plainName, tellError } from "../format.ts";
import { usePolling } from "../polling.ts";
import { Build, Card } from "./parts.tsx";

type Queue = BuildStatus["taskQueues"][number];

function Answer({ client, queue, id }: { client: Rampline; queue: Queue; id: string }): VNode {
  const taskQueueType = QUEUE_TYPE.parse(queue.type) ?? undefined;
  const load = useCallback(
    (signal: AbortSignal) => client.explain(queue.name, id, { signal, taskQueueType }),
    [client, queue.name, taskQueueType, id],
  );
  const { value, error } = usePolling(load);
  if (error) return <p class="notice bad">{tellError(error)}</p>;
  if (!value) return <p class="muted">Asking…</p>;
  return (
    <div class="answer">
      <p>
        <bdi>{id}</bdi> goes to <Build id={value.deploymentVersion?.buildId ?? null} />
      </p>
      <p class="muted small">{value.message}</p>
    </div>
  );
}

export function Explain({ client, status }: { client: Rampline; status: StatusAnswer }): VNode {
  const all = status.versions.flatMap(({ taskQueues }) => taskQueues);
  const queues = new Map(all.map((queue) => [`${queue.name} (${plainName(queue.type)})`, queue]));
  const [chosen, setChosen] = useState("");
  const [typed, setTyped] = useState("");
  const [asked, setAsked] = useState<string>();
  const queue = queues.get(chosen) ?? all[0];

  function submit(event: Event): void {
    event.preventDefault();
    setAsked(typed);
  }

  return (
    <Card title="Where does this id go?">
      {queue ? (
        <form class="explain" onSubmit={submit}>
          {queues.size > 1 && (
            <select aria-label="Task queue" onChange={(event) => setChosen(event.currentTarget.value)}>
              {[...queues.keys()].map((label) => (
                <option key={label} value={label}>
                  {label}
                </option>
              ))}
            </select>
          )}
          <input
            aria-label="Task id"
            placeholder={`A task id on ${queue.name}`}
            required
            autocapitalize="off"
            value={typed}
            onInput={(event) => setTyped(event.currentTarget.value)}
          />
          <button type="submit">Explain</button>
        </form>
      ) : (
        <p class="muted">No build polls a task queue yet.</p>
      )}
      <div aria-live="polite" class="live">
        {queue && asked !== undefined && <Answer key={`${chosen} ${asked}`} client={client} queue={queue} id={asked} />}
      </div>
    </Card>
  );
}
