CREATE OR REPLACE TABLE ranks AS
WITH received AS (
    SELECT target AS page, sum(share) AS shares
    FROM links JOIN (SELECT page, rank / degree AS share FROM ranks WHERE degree > 0) ON page = source
    GROUP BY target
), jumps AS (
    SELECT (0.15 + 0.85 * coalesce(sum(rank) FILTER (degree = 0), 0)) / count(*) AS jump FROM ranks
)
SELECT page, degree, jump + 0.85 * coalesce(shares, 0) AS rank
FROM ranks LEFT JOIN received USING (page), jumps;
