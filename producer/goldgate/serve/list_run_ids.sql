-- One page of the checks and runs that match a RunFilter, except its state. :tenants is a JSON array or NULL.
WITH selected_tenants AS (SELECT value FROM json_each(:tenants))
SELECT id FROM checks
WHERE id < :before
    AND (:tenants IS NULL OR EXISTS (SELECT 1 FROM tenants WHERE tenant IN selected_tenants AND id = checks.id))
    AND (:repository IS NULL OR instr(lower(json_extract(data, '$.trigger.repository')), lower(:repository)))
    AND (:branch IS NULL OR instr(lower(json_extract(data, '$.trigger.branch')), lower(:branch)))
    AND (:commit IS NULL OR instr(json_extract(data, '$.commit'), lower(:commit)) = 1)
    AND (
        :pull IS NULL OR :pull = json_extract(data, '$.trigger.pull')
        OR :pull IN (SELECT value FROM json_each(data, '$.pulls'))
        OR :pull IN (SELECT value FROM json_each(data, '$.queued_pulls'))
    )
UNION
SELECT id FROM runs
WHERE id < :before AND coalesce(:repository, :branch, :commit, :pull) IS NULL
    AND (:tenants IS NULL OR EXISTS (SELECT 1 FROM tenants WHERE tenant IN selected_tenants AND id = runs.id))
ORDER BY id DESC LIMIT :limit
