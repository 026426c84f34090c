-- The inputs of `running_totals.sql` for some of one context's keys.
CREATE TEMPORARY VIEW facts AS FROM {{ (scratch / "facts.parquet") | parquet }};
CREATE TEMPORARY VIEW items AS FROM {{ (scratch / "items.parquet") | parquet }};
CREATE TEMPORARY TABLE request_keys AS FROM {{ request_keys | parquet }} SEMI JOIN keys USING (key_code);
