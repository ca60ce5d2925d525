"""Serialize cases, trials and run results as request bodies for Opik's API."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

from goldgate.exporters.opik.client import JsonObject
from goldgate.exporters.opik.ids import IdGenerator
from goldgate_worker.config import parse_model_name
from goldgate_worker.domain import Case, FindingCounts, Manifest, MetricTotals, TenantSetup, Trial, Usage
from goldgate_worker.scoring import tally_score
from goldgate_worker.store import RunStore
from goldgate_worker.util import Record

# These limits keep any single item within the batch size limit, even if JSON escapes every byte of text as six bytes.
MAX_TEXT_BYTES = 100_000
MAX_LIST_BYTES = 300_000


def build_dataset_item(ids: IdGenerator, case: Case, diff: bytes | None) -> JsonObject:
    data = {
        "tenant": case.tenant,
        "case": case.name,
        "title": _decode_truncated(case.title.encode()),
        "description": _decode_truncated(case.description.encode()),
        "diff": _decode_truncated(diff) if diff else None,
        "expected": _serialize_records(case.expected),
    }
    return {"id": ids.derive_item_id(case), "source": "sdk", "data": data}


def build_experiment_fields(store: RunStore) -> JsonObject:
    """Build the experiment's fields that can change when the run is resumed."""
    manifest, report = store.manifest, store.get_report()
    tenants = {
        name: {"verdict": tenant.verdict, "prompt_sha": tenant.prompt_sha, "judge": tenant.judge}
        | {"planned": tenant.cases.planned, "scored": tenant.cases.scored}
        | tenant.totals.model_dump()
        for name, tenant in (report.tenants if report else {}).items()
    }
    verdict = report.verdict if report else "incomplete"
    metadata = {"mode": manifest.mode, "verdict": verdict, "tenants": tenants}
    metadata |= manifest.model_dump(include={"name", "variant", "selection"}, exclude_none=True)
    return {"name": manifest.run_id, "metadata": metadata}


class TrialSerializer:
    """Serializes one trial as an Opik trace, its spans, its feedback scores and its experiment item."""

    def __init__(
        self, ids: IdGenerator, manifest: Manifest, setup: TenantSetup, case: Case, trial_number: int, trial: Trial
    ) -> None:
        self._ids, self._manifest, self._settings = ids, manifest, setup.settings
        self._case, self._trial_number, self._trial = case, trial_number, trial
        self._trace_id = self._derive_id("trace")
        self._project_fields = {"project_name": ids.config.project}
        self._started_at = trial.started_at or manifest.created_at
        self._ended_at = max(trial.ended_at or 0, self._started_at)

    def build_trace(self) -> JsonObject:
        case, trial = self._case, self._trial
        body: dict[str, object] = {
            "id": self._trace_id,
            **self._project_fields,
            "name": f"{case.tenant}/{case.name}",
            # Opik runs the project's online scoring rules on traces from any other source.
            "source": "experiment",
            **_format_time_range(self._started_at, self._ended_at),
            "input": {"title": _decode_truncated(case.title.encode()), "expected": _serialize_records(case.expected)},
            "metadata": {
                "run_id": self._manifest.run_id,
                "tenant": case.tenant,
                "case": case.name,
                "trial": self._trial_number,
                "prompt_sha": case.prompt_sha,
                "rules": case.rules,
                "from_cache": trial.reused,
            },
            "tags": [case.tenant, self._manifest.mode],
        }
        if trial.answer:
            body["output"] = {"findings": _serialize_records(trial.answer.findings), "unusable": trial.answer.unusable}
        if trial.score is None:
            cause = trial.error or "the trial has not run"
            body["error_info"] = {"exception_type": "TrialError", "message": cause, "traceback": cause}
        return body

    def build_spans(self) -> Iterator[JsonObject]:
        """Yield the review span and the judge span.

        A stored trial records the duration of its calls but not their timestamps, so the review span is aligned with
        the trial's start and the judge span with its end.
        """
        trial, started_at, ended_at = self._trial, self._started_at, self._ended_at
        reviewer_usage, judge_usage = trial.reviewer_usage or Usage(), trial.judge_usage or Usage()
        if trial.answer or reviewer_usage.calls:
            yield self._build_span("review", self._case.model, reviewer_usage) | _format_time_range(
                started_at, min(started_at + reviewer_usage.seconds, ended_at)
            )
        if trial.score or judge_usage.calls:
            span = self._build_span("judge", self._settings.judge.model, judge_usage)
            if trial.score:
                span["output"] = {
                    "matches": _serialize_records(trial.score.matches),
                    "rejected": _serialize_records(trial.score.rejected),
                }
            yield span | _format_time_range(max(ended_at - judge_usage.seconds, started_at), ended_at)

    def build_scores(self) -> Iterator[JsonObject]:
        """Yield the trial's feedback scores.

        A ratio whose denominator is zero is omitted. Opik averages only the scores that exist, so the `errored` score
        shows which trials are missing from the averages.
        """
        answer, score = self._trial.answer, self._trial.score
        values: dict[str, float | None] = {"errored": int(score is None)}
        if answer and score:
            counts = FindingCounts()
            for category_counts in tally_score(
                self._case.expected, answer, score, self._settings.scoring
            ).categories.values():
                counts.add(category_counts)
            values |= MetricTotals.from_counts(counts).model_dump() | {"unusable": int(answer.unusable is not None)}
        for name, value in values.items():
            if value is not None:
                yield {"id": self._trace_id, **self._project_fields, "name": name, "value": value, "source": "sdk"}

    def build_experiment_item(self, experiment_id: str) -> JsonObject:
        foreign_keys = {"experiment_id": experiment_id, "dataset_item_id": self._ids.derive_item_id(self._case)}
        return {"id": self._derive_id("row"), **foreign_keys, "trace_id": self._trace_id, **self._project_fields}

    def _derive_id(self, kind: str) -> str:
        return self._ids.derive_trial_scoped_id(kind, self._case, self._trial_number)

    def _build_span(self, name: str, model: str | None, usage: Usage) -> dict[str, object]:
        span: dict[str, object] = {
            "id": self._derive_id(name),
            "trace_id": self._trace_id,
            **self._project_fields,
            "name": name,
        }
        if not usage.calls:
            return span | {"type": "general"}
        provider, model_name = parse_model_name(model or "")
        return span | {
            "type": "llm",
            "provider": provider,
            "model": model_name or model,
            "usage": {
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.input_tokens + usage.output_tokens,
            },
            "total_estimated_cost": usage.cost_usd,
            "metadata": {"calls": usage.calls, "cached_tokens": usage.cached_tokens},
        }


def _format_time_range(started_at: float, ended_at: float) -> dict[str, object]:
    timestamps = {"start_time": started_at, "end_time": ended_at}
    return {
        key: f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%dT%H:%M:%S.%f}Z" for key, timestamp in timestamps.items()
    }


def _decode_truncated(content: bytes) -> str:
    text = content[:MAX_TEXT_BYTES].decode(errors="replace")
    return text if len(content) <= MAX_TEXT_BYTES else f"{text}\n[{len(content) - MAX_TEXT_BYTES:,} bytes left out]"


def _serialize_records(records: Sequence[Record]) -> list[JsonObject]:
    """Serialize `records` up to `MAX_LIST_BYTES`. If any are omitted, a final entry gives their count."""
    entries: list[JsonObject] = []
    remaining_bytes = MAX_LIST_BYTES
    for record in records:
        entry = record.model_dump(mode="json", exclude_defaults=True)
        if (remaining_bytes := remaining_bytes - len(json.dumps(entry))) < 0:
            return [*entries, {"left_out": len(records) - len(entries)}]
        entries.append(entry)
    return entries
