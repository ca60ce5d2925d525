"""Builds the database as production came to be: each migration, then the rows that were written under it."""

from pathlib import Path

from web import query

if __name__ == "__main__":
    for migration in sorted(Path("migrations").glob("*.sql")):
        query(migration.read_text())
        rows = Path("existing", migration.name)
        if rows.exists():
            query(rows.read_text())
