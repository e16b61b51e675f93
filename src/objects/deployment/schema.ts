import { integer, sqliteTable, text } from "drizzle-orm/sqlite-core";
import type { BuildSample } from "../../core/fleet/series.ts";
import type { LaneReport, Poller, QueueActivity } from "../../core/stored/fleet.ts";

export const pollers = sqliteTable("pollers", {
  id: integer("id").primaryKey(),
  poller: text("poller", { mode: "json" }).$type<Poller>().notNull(),
});

/** One row for the whole fleet: when each poller was last heard. */
export const rollCall = sqliteTable("roll_call", {
  id: integer("id").primaryKey(),
  seen: text("seen", { mode: "json" }).$type<[pollerId: number, seenAt: number][]>().notNull(),
});

export const laneReports = sqliteTable("lane_reports", {
  key: text("key").primaryKey(),
  report: text("report", { mode: "json" }).$type<LaneReport>().notNull(),
});

export const queueActivity = sqliteTable("queue_activity", {
  key: text("key").primaryKey(),
  activity: text("activity", { mode: "json" }).$type<QueueActivity>().notNull(),
});

export const samples = sqliteTable("samples", {
  id: integer("id").primaryKey(),
  time: integer("time").notNull(),
  rerouted: integer("rerouted", { mode: "boolean" }).notNull(),
  builds: text("builds", { mode: "json" }).$type<BuildSample[]>().notNull(),
});
