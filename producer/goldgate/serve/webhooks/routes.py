"""POST /webhooks/SENDER: verify the signature, parse the delivery and enqueue its jobs."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from arq import ArqRedis
from fastapi import APIRouter, HTTPException, Request
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from redis.exceptions import RedisError

from goldgate.serve.body_reader import BodyReader
from goldgate.serve.check_store import CheckStore
from goldgate.serve.checks.rerun import handle_redelivery
from goldgate.serve.webhooks import azure, generic, github, gitlab, signatures
from goldgate.serve.webhooks.delivery_queue import DeliveryQueue, list_delivery_jobs
from goldgate.serve.webhooks.signatures import Headers
from goldgate.serve.webhooks.triggers import IgnoredDeliveryError, WebhookDelivery
from goldgate_worker.config import ServeSettings
from goldgate_worker.util import MB, format_key_path

log = logging.getLogger(__name__)

MAX_WEBHOOK_BODY_BYTES = 25 * MB
"""The largest payload that GitHub or GitLab sends."""


class WebhookSender(NamedTuple):
    verify_signature: Callable[[str, Headers, bytes], bool]
    parse_delivery: Callable[[ServeSettings, Headers, bytes], WebhookDelivery]


WEBHOOK_SENDERS = {
    "github": WebhookSender(signatures.verify_github_signature, github.parse_github_delivery),
    "gitlab": WebhookSender(signatures.verify_gitlab_signature, gitlab.parse_gitlab_delivery),
    "azure": WebhookSender(signatures.verify_azure_credentials, azure.parse_azure_delivery),
    "generic": WebhookSender(signatures.verify_standard_signature, generic.parse_generic_delivery),
}


def create_webhook_router(settings: ServeSettings, secret: str, redis: ArqRedis, check_store: CheckStore) -> APIRouter:
    router, body_reader, queue = APIRouter(), BodyReader(MAX_WEBHOOK_BODY_BYTES), DeliveryQueue(redis)

    @router.post("/webhooks/{sender_name}")
    async def receive_webhook(sender_name: str, request: Request) -> JSONResponse:
        if not (sender := WEBHOOK_SENDERS.get(sender_name)):
            raise HTTPException(404, f"the webhook sender must be one of {', '.join(WEBHOOK_SENDERS)}")
        body = await body_reader.read(request)
        if not sender.verify_signature(secret, request.headers, body):
            raise HTTPException(401, "the signature is missing or invalid")
        try:
            delivery = sender.parse_delivery(settings, request.headers, body)
        except IgnoredDeliveryError as reason:
            return JSONResponse({"status": "ignored", "reason": str(reason)})
        except ValidationError as error:
            raise HTTPException(400, _format_validation_error(error)) from None
        try:
            is_new = await queue.enqueue(sender_name, delivery)
        except RedisError, TimeoutError:
            log.warning("Rejected a delivery from %s, because it could not be enqueued in Redis.", sender_name)
            raise HTTPException(503, "the queue cannot be reached; retry the delivery", {"Retry-After": "5"}) from None
        if is_new or handle_redelivery(check_store, list_delivery_jobs(sender_name, delivery)):
            return JSONResponse({"status": "queued"}, 202)
        return JSONResponse({"status": "duplicate"})

    return router


def _format_validation_error(error: ValidationError) -> str:
    first_error = error.errors()[0]
    return f"{format_key_path(first_error['loc']) or 'the body'}: {first_error['msg']}"
