-- The inputs of `running_totals.sql` for the wanted keys, from a checkpoint until the last of the moments.
CREATE TEMPORARY TABLE request_keys AS
SELECT * FROM {{ (folder / "facts/keys") | parquet }} SEMI JOIN keys USING (key_code);

CREATE TEMPORARY TABLE facts AS
SELECT since.* REPLACE (moment - INTERVAL 1 MICROSECOND AS counts_from)
FROM (
    SELECT * FROM {{ (folder / "facts/facts.parquet") | parquet }}
    WHERE counts_from >= make_timestamp({{ checkpoint }}) AND counts_from < make_timestamp({{ latest }})
) AS since
ASOF JOIN moments ON counts_from < moment;

CREATE TEMPORARY VIEW base AS
SELECT key_code, item_code, event_timestamp - INTERVAL 1 MICROSECOND AS counts_from, {{ measures.names | join(", ") }}
FROM {{ (folder / "totals") | parquet }}
SEMI JOIN wanted USING (key_code{{ ", item_code" if by_item }})
WHERE event_timestamp <= make_timestamp({{ checkpoint }}) AND coalesce(superseded_at > make_timestamp({{ checkpoint }}), true);
