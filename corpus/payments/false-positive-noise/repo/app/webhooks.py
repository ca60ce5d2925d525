"""Notifications from the acquirer."""

import hashlib
import hmac

from flask import Blueprint, abort, current_app, request

from app.tasks import settle_batch

hooks = Blueprint("hooks", __name__)


def signature_of(body):
    key = current_app.config["ACQUIRER_WEBHOOK_KEY"]
    return hmac.new(key, body, hashlib.sha256).hexdigest()


@hooks.post("/hooks/settlement")
def settlement():
    given = request.headers.get("X-Signature", "")
    if given != signature_of(request.get_data()):
        abort(401)
    settle_batch.delay(request.json["batch_id"])
    return "", 204
