
-- What follows is trtscope_results/standing in SQL. A property test holds the two to the same answers.
CREATE OR REPLACE VIEW _checks AS
SELECT ${judged_columns} FROM _rows
WHERE status IN (${timed}) AND model_hash IS NOT NULL AND phase IN (${checked_phases})
    AND measured_at <= now() + INTERVAL ${clock_slack_s} SECONDS AND NOT _is_retracted(id, run_id)
QUALIFY row_number() OVER (
    PARTITION BY ${series_columns}, ${outcome_columns}, eval_items IS NULL ORDER BY measured_at DESC, id DESC
) = 1;

-- Whether the check failed, by more than the other row's --max-error allows.
CREATE OR REPLACE MACRO _fails_by(tried, other) AS
    tried.status = 'invalid' AND NOT coalesce(
        coalesce(tried.output_nonfinite, 0) = 0
        AND tried.output_error > coalesce(tried.output_tolerance, 0) AND tried.output_error <= other.output_tolerance,
        false
    );

CREATE OR REPLACE VIEW _standings AS
WITH judged AS MATERIALIZED (SELECT series_id, ${judged_columns} FROM latest),
checks AS MATERIALIZED (FROM _checks),
warm AS MATERIALIZED (FROM judged WHERE phase = ${warm}),
early_failures AS MATERIALIZED (
    SELECT this.id, max((failure.precision = this.precision, failure.measured_at))[2] AS measured_at
    FROM warm AS failure JOIN warm AS this USING (model)
    WHERE failure.measured_at > this.measured_at AND _failure_applies_to(failure, this) GROUP BY ALL
),
retired AS MATERIALIZED (
    SELECT id FROM judged JOIN _retirements USING (series_id) LEFT JOIN early_failures USING (id)
    WHERE coalesce(early_failures.measured_at, judged.measured_at) <= through
),
measured_again AS MATERIALIZED (
    SELECT this.id, later.id AS later_id, later.measured_at, later.case_key
    FROM warm AS this JOIN warm AS later USING (work_key)
    WHERE later.measured_at > this.measured_at AND later.id NOT IN (FROM retired)
        AND (later.host IS DISTINCT FROM this.host OR NOT _are_two_cases(later, this))
),
fails_on_a_live_host AS (
    SELECT this.id
    FROM (SELECT *, max(measured_at) OVER (PARTITION BY track, source, model, host) AS heard_at FROM warm) AS this
    JOIN warm AS failure USING (track, source, model)
    WHERE failure.status IN ('failed', 'invalid') AND epoch(failure.measured_at) - epoch(heard_at) > ${silent_after_s}
        AND (
            failure.work_key = this.work_key
            OR _is_of_case(failure, this) AND failure.backend IS NOT DISTINCT FROM this.backend
                AND (_could_not_open(failure) OR failure.device IS NULL OR failure.device = this.device)
        )
),
newest_files AS (
    SELECT id,
        max((measured_at, id, model_hash, model_revision)) OVER (PARTITION BY track, source, model) AS anywhere,
        max((measured_at, id, model_hash)) OVER (PARTITION BY track, source, model, host) AS on_host
    FROM warm WHERE model_hash IS NOT NULL AND NOT _is_engine_file(model_path) AND id NOT IN (FROM retired)
),
not_current AS MATERIALIZED (
    SELECT id, CASE
        WHEN id IN (FROM retired) THEN 'retired'
        WHEN track <> ${main} AND bool_or(track = ${main}) OVER (PARTITION BY model) THEN 'other_track'
        WHEN epoch(max(measured_at) OVER its_model) - epoch(measured_at) > ${old_after_s} THEN 'old'
        WHEN model_hash <> if(model_revision = anywhere[4], on_host[3], anywhere[3]) THEN 'replaced_model'
        WHEN id IN (SELECT id FROM early_failures) THEN 'now_fails'
        WHEN id IN (SELECT id FROM measured_again) THEN 'measured_again'
        WHEN id IN (FROM fails_on_a_live_host) THEN 'now_fails'
    END AS code
    FROM warm LEFT JOIN newest_files USING (id) WINDOW its_model AS (PARTITION BY track, source, model)
),
-- For each row, the warm row that stands for its case.
own_warm AS MATERIALIZED (
    SELECT this.id, max((warm.measured_at, warm.id))[2] AS warm_id
    FROM judged AS this JOIN warm USING (case_key) WHERE this.phase <> ${warm} GROUP BY ALL
),
moved AS (
    SELECT this.id, max((again.measured_at, later_id))[2] AS warm_id
    FROM judged AS this JOIN own_warm USING (id)
    JOIN not_current ON not_current.id = own_warm.warm_id AND code = 'measured_again'
    JOIN measured_again AS again ON again.id = own_warm.warm_id
    LEFT JOIN (SELECT DISTINCT case_key, phase FROM judged) AS has ON has.case_key = again.case_key AND has.phase = this.phase
    GROUP BY ALL HAVING count(has.phase) = 0
),
cases AS MATERIALIZED (
    SELECT this.id, coalesce(later.id, own_warm.warm_id, this.id) AS warm_id
    FROM judged AS this LEFT JOIN own_warm USING (id) LEFT JOIN moved USING (id)
    LEFT JOIN warm AS later ON later.id = moved.warm_id AND later.software_key = this.software_key
        AND later.calibration_hash IS NOT DISTINCT FROM this.calibration_hash
),
-- The check of each conversion on the best and newest data.
accuracy AS (
    SELECT *, max((data_rank, measured_at, id, data_key)) OVER (PARTITION BY conversion_key) AS best FROM checks
    WHERE phase = ${warm} AND checked_on IS NOT NULL AND output_repeatable IS DISTINCT FROM false
    QUALIFY data_rank = best[1] AND data_key = best[4]
),
best_checks AS (
    SELECT this.id, max((tried.id = this.id, tried.place_key = this.place_key, tried.measured_at, tried.id))[4] AS check_id
    FROM warm AS this JOIN accuracy AS tried USING (conversion_key)
    WHERE this.status IN (${timed}) AND (this.checked_on IS NULL OR tried.checked_on <> 'generated') GROUP BY ALL
),
engine_faults AS (
    FROM checks AS wrong WHERE status = 'invalid' AND (NOT output_repeatable OR EXISTS (
        FROM checks AS other
        WHERE other.engine_key = wrong.engine_key AND other.status = 'ok' AND other.data_key = wrong.data_key
            AND other.collector_version IS NOT DISTINCT FROM wrong.collector_version AND _fails_by(wrong, other)
    ))
),
wrong_outputs AS (
    SELECT this.id, max((wrong.measured_at, wrong.id, CASE
        WHEN wrong.soak_s IS NOT NULL THEN 'wrong_in_soak' WHEN wrong.lanes > 1 THEN 'wrong_on_streams' ELSE 'wrong_before'
    END))[3] AS code
    FROM judged AS this JOIN engine_faults AS wrong USING (engine_key)
    WHERE (wrong.lanes = 1 OR this.lanes > 1 OR wrong.soak_s IS NOT NULL) AND NOT EXISTS (
        FROM checks AS soak
        WHERE soak.engine_key = this.engine_key AND soak.status = 'ok' AND soak.soak_s >= coalesce(wrong.soak_s, 0) AND (
            soak.measured_at > wrong.measured_at AND soak.lanes >= least(wrong.lanes, this.lanes)
            OR this.lanes = 1 AND wrong.lanes > 1 AND soak.lanes = 1
        )
    )
    GROUP BY this.id
),
needs_soak AS (
    SELECT this.id FROM judged AS this JOIN engine_faults AS wrong USING (runtime_key)
    WHERE this.phase = ${load} AND this.lanes > 1 AND wrong.lanes > 1 AND NOT wrong.output_repeatable
        AND wrong.engine_key <> this.engine_key
        AND wrong.smallest_batch BETWEEN this.smallest_batch AND coalesce(this.batch_size, 1) AND NOT EXISTS (
            FROM checks AS soak
            WHERE soak.engine_key = this.engine_key AND soak.status = 'ok' AND soak.soak_s > 0 AND soak.lanes >= this.lanes
        )
),
own AS MATERIALIZED (
    SELECT this.id, warm_id, tried.id AS evidence_id, ${accuracy_of_tried}, CASE
        WHEN this.id IN (FROM retired) THEN 'retired'
        WHEN not_current.code IS NOT NULL THEN not_current.code
        WHEN its.id <> this.id AND its.status NOT IN (${timed}) THEN 'now_fails'
        WHEN its.model_hash IS DISTINCT FROM this.model_hash THEN 'older_model'
        WHEN its.software_key <> this.software_key THEN 'older_software'
        WHEN epoch(its.measured_at) - epoch(this.measured_at) > ${old_after_s}
            THEN 'old_phase'
        WHEN this.status <> 'ok' THEN this.status
        WHEN this.backend IN (${baselines}) THEN 'baseline'
        WHEN _fails_by(tried, this) THEN if(tried.checked_on = 'generated', 'wrong_before', 'wrong_on_data')
        WHEN wrong_outputs.code IS NOT NULL THEN wrong_outputs.code
        WHEN coalesce(tried.output_check, '') NOT IN ('pass', 'fail') THEN 'unchecked'
        WHEN this.timing_only THEN 'timing_only'
        WHEN tried.quality_loss_percent > coalesce(this.max_loss_percent, tried.max_loss_percent, ${default_max_loss})
            THEN 'loses_quality'
    END AS code
    FROM judged AS this JOIN cases USING (id) LEFT JOIN wrong_outputs USING (id)
    JOIN judged AS its ON its.id = warm_id
    LEFT JOIN not_current ON not_current.id = warm_id
    LEFT JOIN best_checks ON best_checks.id = warm_id
    JOIN (FROM checks UNION SELECT * EXCLUDE (series_id) FROM judged) AS tried ON tried.id = coalesce(check_id, warm_id)
)
SELECT this.* EXCLUDE (warm_id, code),
    coalesce(this.code, its.code, if(this.id IN (FROM needs_soak), 'needs_soak', 'ok')) AS standing
FROM own AS this JOIN own AS its ON its.id = this.warm_id;

CREATE OR REPLACE VIEW standings AS
SELECT id, standing, evidence_id FROM _standings;

CREATE OR REPLACE VIEW candidates AS
SELECT latest.* REPLACE (${accuracy_of_standings}), ${excluded} AS excluded
FROM latest JOIN _standings USING (id) WHERE phase = ${warm};
