"""The text that `goldgate ablate` prints."""

from collections import Counter
from collections.abc import Iterator

from goldgate.experiments.ablation.effect_test import Effect
from goldgate.experiments.ablation.results import Ablation, Contribution, RuleMeasurement
from goldgate.experiments.terminal_text import format_errors, format_usage, join_lines
from goldgate.reports import format_usd
from goldgate_worker.util import align_columns, format_count, format_truncated_list, to_single_line

_EFFECT_ORDER: tuple[Effect, ...] = ("hurts", "helps", "unclear")
_HEADINGS = ("rule", "effect", "cases", "trials", "findings", "noise", "tokens", "cost")
_MAX_EXAMPLES = 3


def format_ablation(ablation: Ablation) -> str:
    return join_lines(_list_lines(ablation))


def _list_lines(ablation: Ablation) -> Iterator[str]:
    name_counts = Counter(measurement.rule for measurement in ablation.rules)
    rules = [
        (
            measurement.rule
            + f" ({format_truncated_list(measurement.tenants, 2)})"
            * (name_counts[measurement.rule] > 1 and measurement.cases > 0),
            measurement,
        )
        for measurement in sorted(ablation.rules, key=lambda measurement: _EFFECT_ORDER.index(measurement.effect))
    ]
    if ablation.status == "dry-run":
        rows = [(name, f"{measurement.cases:,}", f"~{measurement.prompt_tokens:,}") for name, measurement in rules]
        yield from (*align_columns([("rule", "cases", "tokens"), *rows], 1), "", *ablation.notes)
        return
    counts = Counter(measurement.effect for measurement in ablation.rules)
    prefix = "INCOMPLETE: " if ablation.status == "incomplete" else ""
    yield (
        prefix + f"{format_count(len(rules), 'rule')}: " + ", ".join(f"{name} {counts[name]}" for name in _EFFECT_ORDER)
    )
    yield ""
    yield from align_columns([_HEADINGS, *((name, *_format_cells(measurement)) for name, measurement in rules)], 2)
    yield ""
    yield "findings, noise: the expected findings and false positives that the rule adds over its cases (95% interval)."
    yield "tokens, cost: what it adds to one review; ~ marks an estimate from its length."
    yield "unclear: the trials show no significant effect on balance, which does not prove that there is none."
    for name, measurement in rules:
        if details := list(_describe_rule(measurement)):
            yield from ("", f"{name}: {measurement.effect}", *details)
    if ablation.errors:
        yield from ("", *format_errors(ablation.errors), "add --resume to try those trials again")
    yield from ("", format_usage(ablation.usage))


def _format_cells(measurement: RuleMeasurement) -> tuple[str, ...]:
    tokens = f"~{measurement.prompt_tokens:,}" if measurement.tokens is None else f"{measurement.tokens:+,.0f}"
    cost = (
        "-"
        if measurement.cost_usd is None
        else ("-" if measurement.cost_usd < 0 else "+") + format_usd(abs(measurement.cost_usd))
    )
    contributions = map(_format_contribution, (measurement.findings, measurement.noise))
    return measurement.effect, f"{measurement.cases:,}", str(measurement.trials or "-"), *contributions, tokens, cost


def _format_contribution(contribution: Contribution | None) -> str:
    if contribution is None:
        return "-"
    return f"{contribution.value:+,.1f} ±{contribution.interval[1] - contribution.value:,.1f}"


def _describe_rule(measurement: RuleMeasurement) -> Iterator[str]:
    """Yield the rule's note, and examples of each contribution whose interval is above zero."""
    if measurement.note:
        yield f"  {measurement.note}"
    for title, contribution in (("brings", measurement.findings), ("noise", measurement.noise)):
        if not contribution or contribution.interval[0] <= 0:
            continue
        for finding in contribution.examples.items[:_MAX_EXAMPLES]:
            counts = f" ({finding.why})" if finding.why else ""
            yield f"  {title}  {finding.case}: {to_single_line(finding.detail, 200)}{counts}"
        if (omitted_count := contribution.examples.count - _MAX_EXAMPLES) > 0:
            yield f"  {title}  and {omitted_count:,} more"
