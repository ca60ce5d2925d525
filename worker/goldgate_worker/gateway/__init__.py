"""The gateway to paid calls: rate limiting, retries with a circuit breaker, budgets, pricing and the result cache."""

lazy from goldgate_worker.gateway.attempt import Attempt, LostReplyError, Route, TokenEstimate
lazy from goldgate_worker.gateway.budget import WorkerIdentity
lazy from goldgate_worker.gateway.cache import Cache, get_cache_path
lazy from goldgate_worker.gateway.catalog import ServiceOptions, find_context_window
lazy from goldgate_worker.gateway.gateway import Gateway, record_usage_metrics
lazy from goldgate_worker.gateway.pricing import ModelPricing, find_model_pricing
lazy from goldgate_worker.gateway.quota import QuotaAmounts
lazy from goldgate_worker.gateway.shared_resources import SharedResources
lazy from goldgate_worker.gateway.token_counting import TokenCounting, find_token_counting
lazy from goldgate_worker.gateway.write_once import LocalWriteOnceCache, RedisWriteOnceCache, WriteOnceCache

__all__ = [
    "Attempt",
    "Cache",
    "Gateway",
    "LocalWriteOnceCache",
    "LostReplyError",
    "ModelPricing",
    "QuotaAmounts",
    "RedisWriteOnceCache",
    "Route",
    "ServiceOptions",
    "SharedResources",
    "TokenCounting",
    "TokenEstimate",
    "WorkerIdentity",
    "WriteOnceCache",
    "find_context_window",
    "find_model_pricing",
    "find_token_counting",
    "get_cache_path",
    "record_usage_metrics",
]
