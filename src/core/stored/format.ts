/** Raised when a file holds something that an earlier release would lose or misread. */
export const BACKUP_VERSION = 1;

/** A page ends with the record that takes it past either of these. */
export const BACKUP_PAGE = { records: 1000, characters: 256 * 1024 } as const;

/** How far an import has come. */
export interface ImportProgress {
  /** The count of records, from the file's first, that are stored. */
  loaded: number;
  finished: boolean;
}
