"""Enqueue webhook deliveries, with deduplication."""

import asyncio
import time

from arq import ArqRedis

from goldgate.serve.webhooks.triggers import Trigger, WebhookDelivery
from goldgate_worker.fleet import enqueue_job
from goldgate_worker.util import compute_fingerprint

WEBHOOK_QUEUE = "webhooks"
REDIS_TIMEOUT_S = 0.7
DEDUPLICATION_TTL_S = 7 * 24 * 3600
MAX_CONCURRENT_WRITERS = 12
"""Below the size of the Redis connection pool, which does not serve waiters in FIFO order."""


def list_delivery_jobs(sender: str, delivery: WebhookDelivery) -> list[tuple[str, Trigger]]:
    """Return the job id of each trigger, with the trigger."""
    delivery_id = _compute_delivery_id(sender, delivery)
    return [(f"{delivery_id}/{index}", trigger) for index, trigger in enumerate(delivery.triggers)]


def _compute_delivery_id(sender: str, delivery: WebhookDelivery) -> str:
    return f"delivery:{compute_fingerprint(sender, *delivery)}"


class DeliveryQueue:
    def __init__(self, redis: ArqRedis) -> None:
        self._redis = redis
        self._write_semaphore = asyncio.Semaphore(MAX_CONCURRENT_WRITERS)
        self._pending_timeouts: set[asyncio.Timeout] = set()

    async def enqueue(self, sender: str, delivery: WebhookDelivery) -> bool:
        """Enqueue a job for each trigger. Return False if the delivery is a duplicate.

        Raises:
            TimeoutError: Only if Redis is unresponsive, and not during a burst, because a sender may never retry.
        """
        async with asyncio.timeout(REDIS_TIMEOUT_S) as timeout:
            self._pending_timeouts.add(timeout)
            try:
                async with self._write_semaphore:
                    return await self._enqueue_once(sender, delivery)
            finally:
                self._pending_timeouts.remove(timeout)

    async def _enqueue_once(self, sender: str, delivery: WebhookDelivery) -> bool:
        """Enqueue the jobs and then set the deduplication key, so that a crash in between loses no delivery."""
        if await self._redis.exists(deduplication_key := f"goldgate:{_compute_delivery_id(sender, delivery)}"):
            return False
        is_new = False
        for job_id, trigger in list_delivery_jobs(sender, delivery):
            is_new |= await enqueue_job(self._redis, WEBHOOK_QUEUE, job_id, "deliver", trigger.to_json(), time.time())
            self._extend_timeouts()
        await self._redis.set(deduplication_key, "", ex=DEDUPLICATION_TTL_S)
        return is_new

    def _extend_timeouts(self) -> None:
        """Extend the timeouts of all pending requests.

        Redis has just accepted a job, so these requests are delayed by a burst and not by an outage.
        """
        now = asyncio.get_running_loop().time()
        for timeout in self._pending_timeouts:
            if not timeout.expired() and (timeout.when() or 0) < now + 0.9 * REDIS_TIMEOUT_S:
                timeout.reschedule(now + REDIS_TIMEOUT_S)
