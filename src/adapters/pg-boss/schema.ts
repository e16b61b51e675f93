import { invalid } from "../../client/errors.ts";

/** The SQL that adds the adapter's tables and functions to pg-boss's schema. It may run again, and from many processes. */
export function lanePlans(schema = "pgboss"): string {
  if (!/^[A-Za-z_]\w*$/.test(schema)) throw invalid("A schema's name takes letters, digits and underscores only.");
  // Repeated below with the condition of each of pg-boss's partial indexes, so that PostgreSQL can use them.
  const sameKeyJobs = `SELECT FROM ${schema}.job WHERE name = lane AND COALESCE(singleton_key, '') = job_key`;
  return `
SELECT pg_advisory_xact_lock(hashtextextended('rampline.${schema}', 0));

CREATE TABLE IF NOT EXISTS ${schema}.rampline_lane (
  lane text PRIMARY KEY REFERENCES ${schema}.queue ON DELETE CASCADE,
  queue text NOT NULL
);

-- Beside the job, not in it: its data stays as it was sent, and pg-boss drops unknown columns on a retry.
CREATE TABLE IF NOT EXISTS ${schema}.rampline_stamp (
  queue text,
  id uuid,
  key text NOT NULL,
  execution_id text,
  closes boolean NOT NULL,
  stamped_on timestamptz NOT NULL DEFAULT clock_timestamp(),
  PRIMARY KEY (queue, id)
);

CREATE TABLE IF NOT EXISTS ${schema}.rampline_close (queue text, execution_id text, PRIMARY KEY (queue, execution_id));

CREATE OR REPLACE FUNCTION ${schema}.rampline_lanes(base text) RETURNS SETOF text LANGUAGE sql STABLE AS $$
  SELECT base UNION ALL SELECT lane FROM ${schema}.rampline_lane WHERE queue = base
$$;

CREATE OR REPLACE FUNCTION ${schema}.rampline_open_lane(base text, new_lane text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM ${schema}.queue WHERE name = base) THEN RETURN 'no queue'; END IF;
  IF new_lane IN (SELECT * FROM ${schema}.rampline_lanes(base)) THEN RETURN 'found'; END IF;
  -- create_queue takes a weaker lock before this one, so two calls at once would deadlock.
  LOCK TABLE ${schema}.queue IN SHARE ROW EXCLUSIVE MODE;
  PERFORM ${schema}.create_queue(new_lane, json_build_object(
    'policy', policy, 'retryLimit', retry_limit, 'retryDelay', retry_delay, 'retryBackoff', retry_backoff,
    'expireInSeconds', expire_seconds, 'retentionMinutes', retention_minutes, 'deadLetter', dead_letter
  )) FROM (SELECT * FROM ${schema}.queue WHERE name = base LIMIT 1) settings;
  INSERT INTO ${schema}.rampline_lane VALUES (new_lane, base) ON CONFLICT DO NOTHING;
  RETURN 'made';
END $$;

-- pg-boss's unique indexes, across lanes. In a function, each check sees what was committed while it waited for the lock.
CREATE OR REPLACE FUNCTION ${schema}.rampline_admits(
  base text, own_lane text, job_id uuid, job_key text, slot timestamp, job_policy text
) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF job_id IS NOT NULL THEN
    PERFORM pg_advisory_xact_lock(hashtext('rampline.id.' || base), hashtext(job_id::text));
    PERFORM FROM ${schema}.rampline_lanes(base) lane JOIN ${schema}.job ON name = lane
      WHERE lane <> own_lane AND id = job_id;
    IF FOUND THEN RETURN false; END IF;
  END IF;
  IF slot IS NULL AND COALESCE(job_policy, '') NOT IN ('short', 'stately') THEN RETURN true; END IF;
  job_key := COALESCE(job_key, '');
  PERFORM pg_advisory_xact_lock(hashtext('rampline.key.' || base), hashtext(job_key));
  RETURN NOT EXISTS (
    SELECT FROM ${schema}.rampline_lanes(base) lane, LATERAL (
      ${sameKeyJobs} AND singleton_on = slot AND state <> 'cancelled'
      UNION ALL ${sameKeyJobs} AND state = 'created' AND policy = 'short' AND job_policy = 'short'
      UNION ALL ${sameKeyJobs} AND state = 'created' AND policy = 'stately' AND job_policy = 'stately'
      LIMIT 1
    ) twins WHERE lane <> own_lane
  );
END $$;
`;
}
