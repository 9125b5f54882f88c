CREATE TABLE links AS FROM edges;
CREATE TABLE ranks AS
SELECT page, sum(outgoing)::BIGINT AS degree, 1 / count(*) OVER () AS rank
FROM (SELECT source AS page, 1 AS outgoing FROM links UNION ALL SELECT target, 0 FROM links)
GROUP BY page;
