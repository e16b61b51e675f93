import { NotFoundError, UnavailableError } from "../../client/errors.ts";
import type { Router } from "../../client/router.ts";
import type { Broker } from "./broker.ts";
import type { Service } from "./service.ts";

const CLOSE_TIMEOUT_MS = 2000;
const SENT_AT_ONCE = 500;

/** Closes executions. While the server is away the closes wait in the broker, so they outlive this process. */
export class Closes {
  readonly #service: Service;
  readonly #router: Router;
  readonly #broker: Broker;

  constructor(service: Service, router: Router, broker: Broker) {
    this.#service = service;
    this.#router = router;
    this.#broker = broker;
  }

  async close(executionId: string): Promise<void> {
    if (this.#router.hasTable && this.#router.stale) return this.#broker.oweClose(executionId);
    try {
      await this.#service.client.executions.close(executionId, { timeoutMs: CLOSE_TIMEOUT_MS, retries: 0 });
    } catch (error) {
      if (error instanceof NotFoundError) return;
      await this.#broker.oweClose(executionId);
      if (!(error instanceof UnavailableError)) this.#service.onError(error);
    }
  }

  async sendOwed(): Promise<void> {
    while (!this.#router.stale) {
      const owed = await this.#broker.owedCloses(SENT_AT_ONCE);
      if (owed.length === 0) return;
      const results = await this.#service.client.executions.closeBatch(owed, { retries: 0 });
      const settled = owed.filter(
        (_, at) => (results[at]?.error?.reason ?? "EXECUTION_NOT_FOUND") === "EXECUTION_NOT_FOUND",
      );
      if (settled.length > 0) await this.#broker.settleCloses(settled);
      if (settled.length < SENT_AT_ONCE) return;
    }
  }
}
