-- The views over a trtscope store. `trt-dashboard sql --print-views` prints them ready for plain DuckDB.

-- The files as they are. The empty first branch supplies the columns that older files lack.
CREATE OR REPLACE VIEW _stored AS
SELECT ${all_columns}
FROM (
    SELECT ${typed_nulls} WHERE false
    UNION ALL BY NAME
    SELECT * FROM ${files}
)
WHERE schema_version <= ${schema_version} AND ${complete};

-- A row is in two files during a compaction, or after two copies of a store were merged.
-- Only those rows are gathered in memory; all others stream through.
CREATE OR REPLACE VIEW _repeated AS
SELECT id FROM _stored GROUP BY id HAVING count(*) > 1;

CREATE OR REPLACE VIEW _rows AS
SELECT * FROM _stored ANTI JOIN _repeated USING (id)
UNION ALL
SELECT DISTINCT ON (id) * FROM _stored SEMI JOIN _repeated USING (id);

CREATE OR REPLACE VIEW measurements AS
SELECT
    ${series_id} AS series_id,
    * EXCLUDE (${list_columns})
FROM _rows;

CREATE OR REPLACE VIEW latest AS
SELECT DISTINCT ON (id)
    ${series_id} AS series_id,
    * EXCLUDE (${list_columns})
FROM _stored
WHERE id IN (
    SELECT max((measured_at, id))[2] FROM _stored
    GROUP BY ${series_columns}
);

CREATE OR REPLACE VIEW samples AS
SELECT
    id, case_id, run_id, measured_at, model, device, precision, batch_size, phase, status,
    unnest(range(1, 1 + greatest(len(latency_samples_ms), len(compute_samples_ms)))) AS sample_number,
    unnest(flatten(list_transform(process_timing_counts, lambda n, process: repeat([process], n)))) AS process_number,
    unnest(latency_samples_ms) AS latency_ms,
    unnest(compute_samples_ms) AS compute_ms
FROM _rows;

CREATE OR REPLACE VIEW layers AS
SELECT
    * EXCLUDE (layer, total_ms),
    layer.name AS layer_name,
    layer.kind AS layer_kind,
    layer.precision AS layer_precision,
    layer.reformat AS reformat,
    layer.time_ms AS time_ms,
    layer.time_ms / nullif(total_ms, 0) AS time_share,
    layer.tactic AS tactic
FROM (
    SELECT
        id, case_id, run_id, measured_at, model, device, precision, batch_size, phase, status,
        generate_subscripts(layers, 1) AS layer_number,
        unnest(layers) AS layer,
        list_sum(list_transform(layers, lambda item: item.time_ms)) AS total_ms
    FROM _rows
);

-- The baseline is the latest FP32 row that did the same work with the same model file and software.
-- An FP32 engine's native I/O is FP32, so it is also the baseline of a row with native I/O.
CREATE OR REPLACE VIEW speedups AS
SELECT DISTINCT ON (this.id)
    this.series_id, this.id, fp32.id AS baseline_id, this.measured_at,
    ${this_series_columns},
    this.backend_version, this.status, fp32.status AS baseline_status, fp32.tf32 AS baseline_tf32,
    this.output_check, this.output_error, this.timing_only,
    this.latency_p50_ms, fp32.latency_p50_ms AS baseline_latency_p50_ms,
    fp32.latency_p50_ms / nullif(this.latency_p50_ms, 0) AS speedup,
    CASE WHEN this.latency_p50_high_ms > 0 THEN fp32.latency_p50_low_ms / this.latency_p50_high_ms END AS speedup_low,
    CASE WHEN this.latency_p50_low_ms > 0 THEN fp32.latency_p50_high_ms / this.latency_p50_low_ms END AS speedup_high,
    this.compute_p50_ms, fp32.compute_p50_ms AS baseline_compute_p50_ms,
    fp32.compute_p50_ms / nullif(this.compute_p50_ms, 0) AS compute_speedup
FROM latest AS this
JOIN latest AS fp32
    ON ${same_work}
    AND (fp32.io_precision IS NOT DISTINCT FROM this.io_precision OR fp32.io_precision = 'fp32')
WHERE this.precision <> 'fp32' AND this.status IN ('ok', 'invalid')
    AND fp32.precision = 'fp32' AND fp32.status IN ('ok', 'invalid')
ORDER BY this.id, fp32.tf32 IS DISTINCT FROM this.tf32, fp32.measured_at DESC, fp32.id;
