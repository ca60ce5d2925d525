"""Charging a saved card."""

import time
import uuid

from app import gateway

ATTEMPTS = 3


def charge(card_token, cents, currency):
    for attempt in range(1, ATTEMPTS + 1):
        try:
            return gateway.charge(
                card_token,
                cents,
                currency,
                idempotency_key=str(uuid.uuid4()),
            )
        except gateway.Timeout:
            if attempt == ATTEMPTS:
                raise
            time.sleep(0.2 * 2**attempt)
