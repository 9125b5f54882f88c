-- Writes 20,000 events of four days, out of order. No two have the same time.
COPY (
    SELECT
        strftime(TIMESTAMP '2026-03-01' + to_microseconds(i * 17280001), '%Y-%m-%dT%H:%M:%S.%f')
            || ['Z', '+02:00', '-05:30'][1 + i % 3] AS "at",
        CASE WHEN i % 17 > 0 THEN {id: CASE WHEN i % 19 > 0 THEN 'user ' || hash(i) % 100 END, plan: 'free'} END AS "user",
        {
            path: '/pagé/' || i % 23,
            query: [NULL, MAP {}, MAP {'lang': 'pt'}, MAP {'campaign': 'c' || i % 7, 'lang': 'sv'}][1 + i % 4]
        } AS page,
        CASE WHEN i % 5 > 1 THEN
            [{product: 'p' || (i + n * n) % 3, price: ((i + n) % 5000 * 0.01)::DECIMAL(9, 2)} FOR n IN range(i % 7)]
        END AS bought
    FROM range(20000) AS numbers(i)
    ORDER BY hash(i + 1)
) TO (getvariable('dir') || '/events.jsonl') (FORMAT json);
