-- Fails unless the folder out holds the sessions of events.jsonl.
SET TimeZone = 'UTC';

CREATE TABLE events AS
SELECT "user".id AS who, "at", page, bought
FROM read_json(getvariable('dir') || '/events.jsonl', columns = {
    'at': 'TIMESTAMPTZ', 'user': 'STRUCT(id TEXT)', page: 'STRUCT(path TEXT, query MAP(TEXT, TEXT))',
    bought: 'STRUCT(product TEXT, price DECIMAL(18, 2))[]'
})
WHERE who IS NOT NULL;

CREATE TABLE want AS
WITH marked AS (
    SELECT *, "at" > lag("at") OVER (PARTITION BY who ORDER BY "at") + INTERVAL 30 MINUTES AS after_gap FROM events
), numbered AS (
    SELECT *, count(*) FILTER (after_gap) OVER (PARTITION BY who ORDER BY "at") AS number FROM marked
), sessions AS (
    SELECT who, min("at") AS start, max("at") AS "end", first(page.query['campaign'] ORDER BY "at") AS campaign,
        list(page.path ORDER BY "at") AS pages, flatten(list(coalesce(bought, []))) AS items
    FROM numbered
    GROUP BY who, number
)
SELECT who, start::DATE AS day, start, "end", campaign, pages,
    coalesce(list_sort(map_entries(list_histogram([item.product FOR item IN items]))), []) AS products,
    coalesce(list_sum([item.price FOR item IN items]), 0) AS spent
FROM sessions;

CREATE TABLE got AS
SELECT "user", day, start, "end", campaign, pages, list_sort(map_entries(products)), spent
FROM read_parquet(getvariable('dir') || '/out/day=*/*.parquet', hive_partitioning = true);

SELECT error('the events make only ' || count(*) || ' sessions') FROM want HAVING count(*) < 1000;
SELECT error('Bobbin lacks ' || lacking::TEXT) FROM (FROM want EXCEPT ALL FROM got) AS lacking;
SELECT error('DuckDB lacks ' || extra::TEXT) FROM (FROM got EXCEPT ALL FROM want) AS extra;
