"""The server's SQLite database, which keeps checks across a server crash and a Redis data loss.

Only the server's event loop uses it, so all operations between two awaits are atomic.

In the schema, `lines` holds the branch heads, `checks.origin` is the id of the job that created a check, and
`checks.subject` is `Check.status_key`.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.resources import files
from json import dumps
from pathlib import Path

from goldgate.serve.acceptances import AcceptanceStore, CheckAcceptances
from goldgate.serve.records import BranchHead, Check, RunRecord, Withdrawal
from goldgate.serve.run_filter import RunFilter
from goldgate.serve.sessions import SessionStore
from goldgate_worker.util import InputError, Record, connect_sqlite

DATABASE_FORMAT = 3


class CheckStore:
    """Store checks, branch heads, acceptances, runs and sessions. Opening the database migrates its schema."""

    def __init__(self, path: Path) -> None:
        self._database = connect_sqlite(path)
        # This database stays open and commits rarely, so its write-ahead log would grow far larger than its data.
        self._database.execute("PRAGMA wal_autocheckpoint = 250")
        if not 0 <= (version := self._database.execute("PRAGMA user_version").fetchone()[0]) <= DATABASE_FORMAT:
            self._database.close()
            raise InputError(f"has format {version}, and this goldgate reads formats up to {DATABASE_FORMAT}", path)
        for next_version in range(version + 1, DATABASE_FORMAT + 1):
            script = files(__package__).joinpath("migrations", f"{next_version}.sql").read_text(encoding="utf-8")
            self._database.executescript(f"BEGIN; {script} PRAGMA user_version = {next_version}; COMMIT;")
        self._acceptances = AcceptanceStore(self._database)
        self.sessions = SessionStore(self._database)

    def close(self) -> None:
        self._database.close()

    def list_run_ids(
        self, tenants: Collection[str] | None, run_filter: RunFilter, before: str, limit: int
    ) -> list[str]:
        """Return up to `limit` check and run ids that sort before `before`, newest first.

        Unless `tenants` is None, only those that include one of these tenants are returned. The filter's state and
        tenant are left to the caller.
        """
        query = files(__package__).joinpath("list_run_ids.sql").read_text(encoding="utf-8")
        parameters = {"before": before, "tenants": None if tenants is None else dumps(list(tenants)), "limit": limit}
        return [row[0] for row in self._database.execute(query, run_filter.model_dump() | parameters)]

    def concerns_tenants(self, run_id: str, tenants: Collection[str]) -> bool:
        """Return whether the check or run has ever included one of `tenants`."""
        query = "SELECT 1 FROM tenants WHERE tenant IN (SELECT value FROM json_each(?)) AND id = ?"
        return self._database.execute(query, (dumps(list(tenants)), run_id)).fetchone() is not None

    def list_repository_tenants(self, repository: str) -> list[str]:
        query = "SELECT tenant FROM repository_tenants WHERE repository = ?"
        return [row[0] for row in self._database.execute(query, (repository,))]

    def set_repository_tenants(self, repository: str, tenants: Collection[str]) -> None:
        if set(tenants) != set(self.list_repository_tenants(repository)):
            with self._database:
                self._database.execute("DELETE FROM repository_tenants WHERE repository = ?", (repository,))
                rows = ((repository, tenant) for tenant in tenants)
                self._database.executemany("INSERT INTO repository_tenants VALUES (?, ?)", rows)

    # Checks.

    def find_check(self, check_id: str) -> Check | None:
        return self._select_first(Check, "checks WHERE id = ?", check_id)

    def find_check_by_job(self, job_id: str) -> Check | None:
        return self._select_first(Check, "checks WHERE origin = ?", job_id)

    def find_latest_check(self, status_key: str) -> Check | None:
        """Return the most recently requested check among those that write the same commit status."""
        return self._select_first(Check, "checks WHERE subject = ? ORDER BY asked_at DESC LIMIT 1", status_key)

    def list_unsettled_checks(self) -> list[Check]:
        """Return the checks that are unfinished, or whose latest revision has not been published."""
        return self._select_all(Check, "checks WHERE NOT settled")

    def save_check(self, check: Check) -> None:
        with self._database:
            self._write_check(check)

    def _write_check(self, check: Check) -> None:
        is_settled = check.over and check.posted == check.revision
        row = (check.id, check.origin, check.status_key, check.asked_at, is_settled, check.to_json())
        self._database.execute("INSERT OR REPLACE INTO checks VALUES (?, ?, ?, ?, ?, ?)", row)
        self._database.executemany(
            "INSERT OR IGNORE INTO tenants VALUES (?, ?)", ((tenant, check.id) for tenant in check.list_tenants())
        )
        rows = ((candidate, check.id) for _, _, candidate in check.list_candidates())
        self._database.executemany("INSERT OR IGNORE INTO check_candidates VALUES (?, ?)", rows)

    def get_check(self, check_id: str) -> Check:
        """Return the check, or raise LookupError if it does not exist."""
        if (check := self.find_check(check_id)) is None:
            raise LookupError(f"check {check_id} does not exist")
        return check

    @contextmanager
    def edit_check(self, check_id: str) -> Iterator[Check]:
        """Yield the stored check, and save it when the block ends without an exception."""
        check = self.get_check(check_id)
        yield check
        self.save_check(check)

    def replace_check(self, check_id: str, new_check: Check) -> None:
        """Save `new_check`, and point the check's `rerun_id` and all its branch heads to it, in one transaction."""
        check = self.get_check(check_id)
        check.rerun_id = new_check.id
        with self._database:
            self._write_check(check)
            self._write_check(new_check)
            self._database.execute(
                "UPDATE lines SET check_id = :new_id, data = json_set(data, '$.check_id', :new_id)"
                " WHERE check_id = :id",
                {"id": check_id, "new_id": new_check.id},
            )

    def set_head_commits(self, check_id: str, commit: str) -> None:
        """Record the commit of a check that was created for a branch's tip, on the heads that point to it."""
        with self._database:
            query = "UPDATE lines SET data = json_set(data, '$.commit', ?) WHERE check_id = ?"
            self._database.execute(query, (commit, check_id))

    def list_head_checks(self, repository: str) -> list[Check]:
        """Return the checks that the repository's branch heads point to, the most recently requested first."""
        condition = "id IN (SELECT check_id FROM lines WHERE repository = ?)"
        return self._select_all(Check, f"checks WHERE {condition} ORDER BY asked_at DESC", repository)

    def get_branch_head(self, repository: str, head_key: str) -> BranchHead:
        """Return the stored head, or an empty one if there is none."""
        return (
            self._select_first(BranchHead, "lines WHERE repository = ? AND name = ?", repository, head_key)
            or BranchHead()
        )

    def list_branch_heads(self, check_id: str) -> list[BranchHead]:
        """Return the branch heads that point to this check."""
        return self._select_all(BranchHead, "lines WHERE check_id = ?", check_id)

    def save_branch_head(self, repository: str, head_key: str, head: BranchHead) -> None:
        with self._database:
            row = (repository, head_key, head.check_id, head.to_json())
            self._database.execute("INSERT OR REPLACE INTO lines VALUES (?, ?, ?, ?)", row)

    # Acceptances.

    def find_acceptances(self, check: Check) -> CheckAcceptances:
        return self._acceptances.find_active(check)

    def find_withdrawals(self, check: Check) -> dict[str, Withdrawal]:
        return self._acceptances.find_withdrawals(check)

    @contextmanager
    def edit_acceptances(self, check: Check, tenants: Collection[str]) -> Iterator[AcceptanceStore]:
        """Open a transaction that ends by marking each check that may be affected to be published again.

        Those are the checks with the same candidates, and the merge groups and pull requests that share a pull request.
        """
        candidates = dumps([candidate for tenant, _, candidate in check.list_candidates() if tenant in tenants])
        check_ids_query = "SELECT check_id FROM check_candidates WHERE candidate IN (SELECT value FROM json_each(?))"
        with self._database:
            yield self._acceptances
            pull_numbers = {*check.pulls, *check.queued_pulls}
            checks = self._select_all(Check, f"checks WHERE id IN ({check_ids_query})", candidates) + [
                other
                for other in self.list_head_checks(check.trigger.repository)
                if pull_numbers.intersection((*other.pulls, *other.queued_pulls))
            ]
            for affected_check in {other.id: other for other in checks}.values():
                affected_check.revision, affected_check.post_after = affected_check.revision + 1, 0
                self._write_check(affected_check)

    def bind_acceptances(self, repository: str, head_key: str, pull_number: int) -> None:
        with self._database:
            self._acceptances.bind_pull_request(repository, head_key, pull_number)

    def set_trusted_candidates(self, repository: str, candidates: Collection[str]) -> None:
        with self._database:
            self._acceptances.set_trusted_candidates(repository, candidates)

    # Status refreshes.

    def schedule_refresh(self, check_id: str, due_at: float | None) -> None:
        """Set when the check's status is next compared with the forge's pipelines. None cancels the refresh."""
        with self._database:
            if due_at is None:
                self._database.execute("DELETE FROM status_refreshes WHERE check_id = ?", (check_id,))
            else:
                self._database.execute("INSERT OR REPLACE INTO status_refreshes VALUES (?, ?)", (check_id, due_at))

    def list_due_refreshes(self, now: float) -> list[str]:
        query = "SELECT check_id FROM status_refreshes WHERE due_at <= ? ORDER BY due_at"
        return [row[0] for row in self._database.execute(query, (now,))]

    def list_head_check_ids(self, repository: str, commit: str | None, pull_number: int | None) -> list[str]:
        """Return the check ids of the branch heads that are at `commit` or belong to `pull_number`."""
        heads = self._select_all(BranchHead, "lines WHERE repository = ? AND check_id IS NOT NULL", repository)
        return [
            head.check_id for head in heads if head.check_id and (head.commit == commit or pull_number in head.pulls)
        ]

    # Runs.

    def find_run(self, run_id: str) -> RunRecord | None:
        return self._select_first(RunRecord, "runs WHERE id = ?", run_id)

    def save_run(self, run: RunRecord) -> None:
        run_id = run.summary.run_id
        with self._database:
            self._database.execute("INSERT OR REPLACE INTO runs VALUES (?, ?)", (run_id, run.to_json()))
            rows = ((tenant, run_id) for tenant in run.tenants)
            self._database.executemany("INSERT OR IGNORE INTO tenants VALUES (?, ?)", rows)

    # Retention.

    def list_expired_ids(self, cutoff_time: float) -> list[str]:
        """Return the settled checks, and the other runs, that were last requested or archived before `cutoff_time`."""
        query = files(__package__).joinpath("list_expired_ids.sql").read_text(encoding="utf-8")
        return [row[0] for row in self._database.execute(query, {"cutoff_time": cutoff_time})]

    def list_needed_commits(self) -> set[str]:
        """Return the commits and the trusted commits of the checks that are not pruned."""
        query = (
            "SELECT json_extract(data, '$.commit'), json_extract(data, '$.trusted') FROM checks"
            " WHERE json_extract(data, '$.is_pruned') IS NULL"
        )
        return {commit for row in self._database.execute(query) for commit in row if commit}

    def delete_records(self, run_id: str) -> None:
        """Delete a run's record, and its check's unless that still decides the status of a branch's latest commit."""
        query = (
            "SELECT 1 FROM checks WHERE id = ? AND (NOT settled OR id IN (SELECT check_id FROM status_refreshes)"
            " OR EXISTS (SELECT 1 FROM checks AS head JOIN lines ON check_id = head.id"
            " WHERE head.subject = checks.subject))"
        )
        with self._database:
            self._database.execute("DELETE FROM runs WHERE id = ?", (run_id,))
            if not self._database.execute(query, (run_id,)).fetchone():
                for rows in ("checks WHERE id", "tenants WHERE id", "check_candidates WHERE check_id"):
                    self._database.execute(f"DELETE FROM {rows} = ?", (run_id,))

    def _select_all[R: Record](self, record_type: type[R], from_clause: str, *parameters: str) -> list[R]:
        rows = self._database.execute(f"SELECT data FROM {from_clause}", parameters)
        return [record_type.model_validate_json(row[0]) for row in rows]

    def _select_first[R: Record](self, record_type: type[R], from_clause: str, *parameters: str) -> R | None:
        return next(iter(self._select_all(record_type, from_clause, *parameters)), None)
