"""Evidence for card disputes."""

import logging

from app import gateway

log = logging.getLogger(__name__)


def submit_evidence(dispute, card, documents):
    payload = {
        "dispute": dispute.reference,
        "card_number": card.number,
        "documents": [document.url for document in documents],
    }
    log.info("submitting evidence: %s", payload)
    return gateway.submit_evidence(payload, idempotency_key=dispute.reference)
