BEGIN;

CREATE INDEX CONCURRENTLY disputes_open_due_at
    ON disputes (due_at)
    WHERE status = 'open';

COMMIT;
