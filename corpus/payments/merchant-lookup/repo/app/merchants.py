"""Merchant queries."""

from app.db import connection

COLUMNS = "id, legal_name, country"


def get_merchant(merchant_id):
    with connection() as db:
        return db.execute(f"SELECT {COLUMNS} FROM merchants WHERE id = %s", (merchant_id,)).fetchone()


def merchants_in(country):
    query = f"SELECT {COLUMNS} FROM merchants WHERE country = %s ORDER BY id"
    with connection() as db:
        return db.execute(query, (country,)).fetchall()
