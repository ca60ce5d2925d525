"""Plain-text formatting that all report formats share."""

import shlex
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from goldgate_worker.domain import (
    EXIT_CODES,
    FindingCounts,
    FindingList,
    MeanReviewUsage,
    MetricChange,
    MetricTotals,
    Report,
    ReportedCatches,
    ReportedFinding,
    SeverityTotals,
    TenantReport,
)
from goldgate_worker.gate import (
    CatchCounts,
    describe_metric_change,
    format_metric_delta,
    format_metric_name,
    format_metric_value,
    has_recall_regressed,
)
from goldgate_worker.util import format_count, format_truncated_list

_MAX_STDERR_LENGTH = 400
_MAX_LISTED_SEVERITIES = 10
_MAX_PROMOTE_COMMANDS = 5
_MAX_ROUNDING_ERROR = 0.00051
"""`MetricTotals` rounds a ratio to three decimal digits."""
_GROUP_TITLES = {"known_false_positives": "known false positive", "valid": "valid, unlabelled"}


def find_overall_change(tenant: TenantReport, metric: str) -> MetricChange | None:
    """Return the change in `metric` across all categories, or None if the tenant has none."""
    return next((change for change in tenant.changes if change.metric == metric and change.category is None), None)


def format_metric_with_delta(tenant: TenantReport, metric: str) -> str:
    """Format the tenant's `metric`, followed by its delta on the cases that are also in the baseline."""
    value_text, change = format_metric_value(getattr(tenant.totals, metric)), find_overall_change(tenant, metric)
    if change and change.before is not None and change.after is not None and abs(change.after - change.before) > 1e-9:
        return f"{value_text} ({format_metric_delta(change.after - change.before, metric)})"
    return value_text


def describe_sensitivity(tenant: TenantReport) -> str | None:
    """Describe the minimum detectable drop in recall. A live pass does not rule out a smaller one."""
    recall = find_overall_change(tenant, "recall")
    if recall is None or recall.interval is None or tenant.cases.unchanged == tenant.cases.compared:
        return None
    detectable_drop = (
        "no drop" if recall.detectable is None else f"a drop of {recall.detectable * 100:.0f} points or more"
    )
    return f"{describe_metric_change(recall)}; this run could have seen {detectable_drop}"


def describe_severities(severities: Mapping[str, SeverityTotals]) -> str:
    """Describe the recall of each severity, such as `recall by severity: high 80.0% (4 of 5)`."""
    parts = [
        f"{name} {format_metric_value(totals.recall)} ({round(totals.tp, 1):,} of {round(totals.tp + totals.fn):,})"
        for name, totals in severities.items()
    ]
    return f"recall by severity: {format_truncated_list(parts, _MAX_LISTED_SEVERITIES)}"


def format_location(finding: ReportedFinding) -> str:
    return format_file_lines(finding.file, finding.lines)


def format_file_lines(file: str | None, lines: tuple[int, int] | None) -> str:
    if lines is None:
        return file or ""
    first_line, last_line = lines
    return f"{file}:{first_line}" if first_line == last_line else f"{file}:{first_line}-{last_line}"


def format_run_usage(report: Report) -> str:
    usage = report.usage
    parts = [f"{report.mode} run", format_count(usage.trials, "trial")]
    if report.mode == "live":
        parts += [
            format_count(usage.reviewer_calls, "reviewer call"),
            f"{format_count(usage.reused_answers, 'answer')} reused",
        ]
    if usage.judge_calls:
        parts.append(format_count(usage.judge_calls, "judge call"))
    if usage.input_tokens or usage.output_tokens:
        parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
    if usage.cost_usd is not None:
        parts.append(format_usd(usage.cost_usd))
    return ", ".join(parts)


def format_usd(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 1 else f"${amount:.4f}"


def format_per_review(current: MeanReviewUsage | None, baseline: MeanReviewUsage | None) -> str:
    """Format the mean latency and cost of a review, followed by the baseline's if it has them."""

    def format_usage(usage: MeanReviewUsage) -> str:
        if not usage.latency_s and usage.cost_usd is not None:
            # A batched review has no latency.
            return format_usd(usage.cost_usd)
        return f"{usage.latency_s:.2f} s" + ("" if usage.cost_usd is None else f", {format_usd(usage.cost_usd)}")

    return "-" if current is None else format_usage(current) + (f" (was {format_usage(baseline)})" if baseline else "")


def describe_corpus_changes(tenant: TenantReport) -> list[str]:
    case_lists = tenant.case_lists
    cases_by_description = {
        "added, so not compared": case_lists.added,
        "removed": case_lists.removed,
        "relabelled, with the baseline scored again": case_lists.relabelled,
        "with another pull request, so not compared": case_lists.replaced,
        "flaky": case_lists.flaky,
    }
    return [
        f"{format_count(len(case_names), 'case')} {description}: {format_truncated_list(case_names, 10)}"
        for description, case_names in cases_by_description.items()
        if case_names
    ]


def list_tenant_notes(tenant: TenantReport) -> list[str]:
    """List the tenant's sensitivity, inconclusive changes, recall by severity, corpus changes and stored notes."""
    sensitivity_note = describe_sensitivity(tenant) if tenant.verdict == "pass" and not tenant.margin else None
    severity_note = describe_severities(tenant.severities) if tenant.severities else None
    notes = filter(None, (sensitivity_note, _describe_inconclusive_changes(tenant), severity_note))
    return [*notes, *describe_corpus_changes(tenant), *tenant.notes]


def is_recall_in_question(tenant: TenantReport) -> bool:
    """Return whether the tenant's recall fell, and the tenant did not clearly pass."""
    recall = find_overall_change(tenant, "recall")
    has_fallen = recall is not None and (recall.after or 0) < (recall.before or 0)
    is_clear_pass = tenant.verdict == "pass" and not tenant.unclear and not tenant.reasons
    return has_recall_regressed(tenant.changes) or (has_fallen and not is_clear_pass)


def _describe_inconclusive_changes(tenant: TenantReport) -> str | None:
    missed_count, caught_count = tenant.findings.missed_more_often.count, tenant.findings.caught_more_often.count
    parts = [
        f"{format_count(count, 'finding')} {verb} more often"
        for verb, count in (("missed", missed_count), ("caught", caught_count))
        if count
    ]
    if not parts:
        return None
    order_note = "; the likeliest losses are first" if missed_count > 1 and is_recall_in_question(tenant) else ""
    return f"{' and '.join(parts)} than in the baseline, in too few trials to rule out chance{order_note}"


def format_promote_command(run_id: str, tenant_name: str, tenant: TenantReport, case_name: str) -> str:
    """Format the command that lists a case's candidate labels, and that adds one if its number is appended."""
    options = (word for option in tenant.command_options.items() if option[0] != "--baselines" for word in option)
    return shlex.join(["goldgate", "case", "promote", f"{tenant_name}/{case_name}", "--run", run_id, *options])


def list_labelling_steps(run_id: str, tenant_name: str, tenant: TenantReport) -> list[tuple[str, list[str]]]:
    """List the steps that turn the tenant's unlabelled and valid comments into labels, each with its commands."""
    unlabelled, valid = tenant.findings.unlabelled, tenant.findings.valid
    causes = []
    if unlabelled.count:
        causes.append(
            f"{format_count(unlabelled.count, 'new comment')} without a label counted as noise, and may be right"
        )
    if valid.count:
        causes.append(f"the judge ruled {format_count(valid.count, 'comment')} without a label valid")
    if not causes:
        return []
    case_names = list(dict.fromkeys(finding.case for finding in (*unlabelled.items, *valid.items)))
    commands = [
        format_promote_command(run_id, tenant_name, tenant, name) for name in case_names[:_MAX_PROMOTE_COMMANDS]
    ]
    scope = f" (the first {len(commands)} cases)" if len(case_names) > len(commands) else ""
    return [
        (f"{'; '.join(causes)}. List a case's comments, then append the number of one to label it{scope}:", commands),
        (
            "then score the same answers again, without calling the reviewer:",
            [shlex.join(["goldgate", "rescore", run_id, *chain.from_iterable(tenant.command_options.items())])],
        ),
    ]


def describe_failures(tenant: TenantReport, max_causes: int = 5) -> list[str]:
    """Describe the most frequent error causes, followed by the reviewer's diagnostics unless the tenant passed."""
    causes = sorted(tenant.errors.items(), key=lambda entry: -len(entry[1]))
    lines = [f"{format_truncated_list(case_names, 3)}: {cause}" for cause, case_names in causes[:max_causes]]
    if len(causes) > max_causes:
        lines.append(f"and {format_count(len(causes) - max_causes, 'other cause')}")
    return lines if tenant.verdict == "pass" else [*lines, *format_diagnostics(tenant)]


def format_diagnostics(tenant: TenantReport) -> Iterator[str]:
    """Yield the tail of stderr and the last forge calls of reviews that failed or reported no findings."""
    previous = None
    for case_name, diagnostics in tenant.diagnostics.items():
        if diagnostics == previous:
            continue
        previous = diagnostics
        if stderr := " ".join(diagnostics.stderr.split()):
            ellipsis = "…" if len(stderr) > _MAX_STDERR_LENGTH else ""
            yield f"{case_name}: the reviewer's standard error: {ellipsis}{stderr[-_MAX_STDERR_LENGTH:]}"
        if diagnostics.forge_calls:
            yield f"{case_name}: the reviewer's last calls to the fake forge: {', '.join(diagnostics.forge_calls[-4:])}"


def sort_tenants_by_severity(report: Report) -> list[tuple[str, TenantReport]]:
    """Return `(name, tenant)` pairs, worst verdict first. An unclear pass precedes a clear one."""
    verdicts = list(EXIT_CODES)
    return sorted(
        report.tenants.items(), key=lambda entry: (verdicts.index(entry[1].verdict), not entry[1].unclear, entry[0])
    )


def select_tenants_with_details(tenants: list[tuple[str, TenantReport]]) -> list[tuple[str, TenantReport]]:
    """Return the tenants that have reasons, behaviour changes, notes or findings to display."""
    return [
        (name, tenant)
        for name, tenant in tenants
        if tenant.reasons or tenant.behaviour or list_tenant_notes(tenant) or list_finding_groups(tenant)
    ]


def list_optional_metrics(match: str, totals: MetricTotals) -> list[str]:
    """Return those of `detail` and `category_agreement` that are informative when `scoring.match` is `match`.

    Matching by issue makes `detail` 100%. Matching by location does that to the agreement, if it requires the category.
    """
    has_agreement = totals.category_agreement is not None and (match == "issue" or totals.category_agreement < 1)
    # The settings that format 1 stored have no `match`, so they read as "issue" although `detail` varies.
    has_detail = match == "location" or totals.detail not in (None, 1)
    return ["detail"] * has_detail + ["category_agreement"] * has_agreement


def list_ratio_columns(tenants: Iterable[TenantReport]) -> list[str]:
    """Return the metrics that a table of `tenants` has a column for."""
    optional_metrics = {metric for tenant in tenants for metric in list_optional_metrics(tenant.match, tenant.totals)}
    return ["precision", "recall", *sorted(optional_metrics, reverse=True)]


def format_column_title(metric: str) -> str:
    return metric.replace("_", " ")


def format_metric_cells(tenant: TenantReport, ratio_columns: list[str]) -> list[str]:
    """Format the cells of a tenant's table row: cases scored, tp, fp, fn and each metric in `ratio_columns`."""
    own_columns = list_ratio_columns([tenant])
    ratios = [format_metric_with_delta(tenant, metric) if metric in own_columns else "-" for metric in ratio_columns]
    return [f"{tenant.cases.scored:,}/{tenant.cases.planned:,}", *format_count_cells(tenant.totals), *ratios]


def format_count_cells(totals: MetricTotals) -> list[str]:
    return [f"{round(count, 1):,}" for count in (totals.tp, totals.fp, totals.fn)]


def list_finding_groups(tenant: TenantReport, *, includes_inconclusive: bool = False) -> list[tuple[str, FindingList]]:
    """Return the title and the findings of each non-empty group, such as "lost" or "new noise".

    An unlabelled comment that is listed as new noise is not listed again. Unless `includes_inconclusive` is set, the
    changes that chance can explain are left out, except for the misses of a tenant whose recall is in question.
    """
    groups: dict[str, FindingList] = dict(tenant.findings)
    if not includes_inconclusive:
        del groups["caught_more_often"]
        if not is_recall_in_question(tenant):
            del groups["missed_more_often"]
    if (unlabelled := tenant.findings.unlabelled).count:
        noise_keys = {(item.case, item.file, item.lines, item.detail) for item in tenant.findings.new_noise.items}
        items = [item for item in unlabelled.items if (item.case, item.file, item.lines, item.detail) not in noise_keys]
        groups["unlabelled"] = FindingList(count=unlabelled.count - len(unlabelled.items) + len(items), items=items)
    return [(format_group_title(name), group) for name, group in groups.items() if group.count]


def format_group_title(field_name: str) -> str:
    """Return the title of a field of `FindingChanges`."""
    return _GROUP_TITLES.get(field_name, field_name.replace("_", " "))


def describe_finding(finding: ReportedFinding) -> str:
    severity = "critical" if finding.severity == "critical" else None
    tags = ", ".join(filter(None, (finding.category, severity, "must_catch" if finding.must_catch else None)))
    evidence = "; ".join(filter(None, (describe_catches(finding.trials) if finding.trials else None, finding.why)))
    return (f"[{tags}] " if tags else "") + finding.detail + (f" ({evidence})" if evidence else "")


def describe_catches(counts: ReportedCatches | CatchCounts) -> str:
    """Describe a finding's trial counts, such as `caught in 0 of 6 trials, and in 3 of 3 in the baseline`."""
    return (
        f"caught in {counts.caught} of {format_count(counts.total, 'trial')},"
        f" and in {counts.baseline_caught} of {counts.baseline_total} in the baseline"
    )


def sum_totals(tenants: Iterable[TenantReport]) -> MetricTotals:
    """Return the counts, recall and precision over every scored case of `tenants`."""
    counts = FindingCounts()
    for tenant in tenants:
        counts.add(FindingCounts(tenant.totals.tp, tenant.totals.fp, tenant.totals.fn))
    return MetricTotals.from_counts(counts)


def differs_from_totals(change: MetricChange, totals: MetricTotals) -> bool:
    """Return whether `change`, which covers only the compared cases, has another recall or precision than `totals`."""
    if change.metric not in ("recall", "precision") or change.before is None or change.after is None:
        return False
    return abs(change.after - (getattr(totals, change.metric) or 0)) > _MAX_ROUNDING_ERROR


def describe_change_in_points(change: MetricChange) -> str:
    """Describe a change in a ratio without its values, which would compete with the ratio over all scored cases."""
    delta = (change.after or 0) - (change.before or 0)
    description = f"{'fell' if delta < 0 else 'rose'} by {abs(delta) * 100:.1f} points" if delta else "did not change"
    bounds = " to ".join(format_metric_delta(bound, change.metric) for bound in change.interval or ())
    scope = f"on {format_count(change.cases, 'compared case')}"
    return f"{format_metric_name(change)} {description} ({f'interval {bounds}, ' if bounds else ''}{scope})"


def list_run_notes(report: Report) -> list[str]:
    """List the regressions pooled across all tenants, followed by the run's stored notes."""
    pooled_regressions = [change for change in report.pooled.changes if change.regressed] if report.pooled else []
    if not pooled_regressions:
        return list(report.notes)
    totals = sum_totals(report.tenants.values())
    descriptions = (
        describe_change_in_points(change)
        if change.category is None and differs_from_totals(change, totals)
        else describe_metric_change(change)
        for change in pooled_regressions
    )
    return [*(f"across all tenants, {description}" for description in descriptions), *report.notes]


def format_footer(report: Report) -> str:
    judges = format_truncated_list(sorted({tenant.judge for tenant in report.tenants.values()}))
    name = f" ({report.name})" if report.name else ""
    return f"{format_run_usage(report)}. Judge: {judges}. Run {report.run_id}{name}."
