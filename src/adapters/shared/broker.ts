import type { Backlog } from "../../core/stored/fleet.ts";

/** What an adapter stores with each task, so that any process can route it again. A stored format: it only grows. */
export interface RoutingTag {
  /** What was hashed. */
  key: string;
  /** The execution that it is a step of. */
  executionId?: string;
  /** The execution closes when this task succeeds, or fails for the last time. */
  closesExecution?: boolean;
}

/** A task that no worker holds. One from a plain queue has no tag, so its id is its key. */
export interface IdleTask extends RoutingTag {
  id: string;
}

/** All that is particular to a broker, for one task queue. */
export interface Broker {
  /** Every unfinished task of a lane, in one atomic read. It creates nothing. */
  count(lane: string): Promise<Backlog>;
  /** The tasks of a lane that could be moved, in pages. Moving some must not make it skip others for good. */
  idleTasks(lane: string): AsyncIterable<IdleTask[]>;
  /** Moves a task in one atomic step. False if it was taken meanwhile, or cannot move. */
  move(task: IdleTask, from: string, to: string): Promise<boolean>;
  /** Keeps the close of an execution in the broker, until the server can be told. */
  oweClose(executionId: string): Promise<void>;
  owedCloses(limit: number): Promise<string[]>;
  settleCloses(executionIds: string[]): Promise<void>;
}
