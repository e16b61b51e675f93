import type { ExportAnswer, ImportAnswer } from "../contract/backup.ts";
import { paged } from "./paths.ts";
import type { CallOptions, Transport } from "./transport.ts";

const BACKUP_PATH = "/api/v1/backup";

/** The calls behind `rampline export` and `import`. They need an admin, and each is safe to repeat. */
export class Backup {
  readonly #transport: Transport;

  constructor(transport: Transport) {
    this.#transport = transport;
  }

  /** Throws a `ConflictError` if the configuration changes while it is read. Start again then. */
  exportPages(call: CallOptions = {}): AsyncGenerator<ExportAnswer> {
    return paged(
      (nextPageToken) => this.#send<ExportAnswer>("export", { ...call, nextPageToken }),
      (page) => [page],
    );
  }

  beginImport(file: CallOptions & { sha256: string; version: number; total: number }): Promise<ImportAnswer> {
    return this.#send("begin-import", file);
  }

  importRecords(page: CallOptions & { sha256: string; from: number; records: unknown[] }): Promise<ImportAnswer> {
    return this.#send("import", page);
  }

  async finishImport(file: CallOptions & { sha256: string }): Promise<void> {
    let nextPageToken: string | undefined;
    do {
      ({ nextPageToken } = await this.#send<ImportAnswer>("finish-import", { ...file, nextPageToken }));
    } while (nextPageToken);
  }

  #send<Answer>(action: string, fields: CallOptions | (CallOptions & { nextPageToken?: string })): Promise<Answer> {
    return this.#transport.send("POST", `${BACKUP_PATH}/${action}`, fields);
  }
}
