import type { DeploymentAddress } from "../../core/deployment/deployment.ts";
import type { Fleet } from "../../core/fleet/fleet.ts";
import type { FleetRecord } from "../../core/stored/backup.ts";
import { BACKUP_PAGE } from "../../core/stored/backup.ts";

export interface FleetPage {
  records: FleetRecord[];
  next?: string;
}

/** Lanes come before pollers, so an outcome that is reported between two pages is never counted twice. */
function* recordsOf(address: DeploymentAddress, fleet: Fleet): Generator<[key: string, FleetRecord]> {
  for (const [key, lane] of fleet.lanes) yield [key, { kind: "lane", row: { ...address, lane } }];
  for (const [key, activity] of fleet.activity) yield [key, { kind: "activity", row: { ...address, activity } }];
  for (const [key, poller] of fleet.pollers) yield [key, { kind: "poller", row: { ...address, poller } }];
}

/** A page of the fleet. If the record `after` has gone meanwhile it starts again, and an import skips the repeats. */
export function exportFleet(address: DeploymentAddress, fleet: Fleet, after: string | undefined): FleetPage {
  const all = [...recordsOf(address, fleet)];
  const records: FleetRecord[] = [];
  let size = 0;
  for (const [key, record] of all.slice(all.findIndex(([key]) => key === after) + 1)) {
    records.push(record);
    size += JSON.stringify(record).length;
    if (size >= BACKUP_PAGE.characters) return { records, next: key };
  }
  return { records };
}
