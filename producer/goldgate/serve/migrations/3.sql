-- Format 1 stored a pull request's number only on the branch head, which loses it at the next push.
UPDATE checks SET data = json_set(data, '$.pulls', json((
    SELECT json_group_array(DISTINCT pull.value) FROM lines, json_each(lines.data, '$.pulls') AS pull
    WHERE lines.check_id = checks.id
)))
WHERE json_extract(data, '$.pulls') IS NULL;

-- The tenants on each repository's trusted branch, all of which a failed fetch concerns.
CREATE TABLE repository_tenants (repository TEXT, tenant TEXT, PRIMARY KEY (repository, tenant));
INSERT INTO repository_tenants
SELECT DISTINCT json_extract(data, '$.trigger.repository'), tenant FROM checks JOIN tenants USING (id);
