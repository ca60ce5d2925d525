"""Test how the page displays live runs, and edge cases of trials, findings and diffs."""

import re

from goldgate.reports.files import write_reports
from goldgate_worker.domain.agent_flow import AgentFlow
from goldgate_worker.domain.findings import Finding
from goldgate_worker.domain.labels import Expected
from goldgate_worker.domain.trials import Answer, Diagnostics, Match, Score, ToolCall, Trial, Usage
from goldgate_worker.domain.verification import AcceptanceCheckResult, AgentAttempt, Verification
from tests.support.browser import get_preceding_diff_line, get_text, get_texts
from tests.support.projects import build_finding
from tests.support.stored_runs import StoredRunBuilder, build_caught_trial, build_missed_trial, build_setup

CASE_FRAGMENT = "tenant=shop&case=search"


def write_single_case_report(directory, baseline_trials, candidate_trials, mode="live", **case_fields):
    run = StoredRunBuilder(directory, mode)
    run.add_case("shop/search", baseline_trials, candidate_trials, **case_fields)
    return run.write_html_report()


def test_live_run_displays_intervals_the_detectable_effect_and_the_pooled_change(open_report, tmp_path):
    run = StoredRunBuilder(tmp_path, "live")
    for index in range(20):
        run.add_case(
            f"regressed/{index}",
            [build_caught_trial()] * 3,
            [build_caught_trial() if index < 4 else build_missed_trial()] * 3,
        )
        run.add_case(
            f"passing/{index}",
            [build_caught_trial(), build_caught_trial(), build_missed_trial()],
            [build_missed_trial(), build_caught_trial(), build_caught_trial()],
        )
    report_path = run.write_html_report()
    recall_selector = "tr:has(th:text-is('All categories')) td:nth-of-type(1)"
    regressed_page, passing_page = (
        open_report(report_path, "tenant=regressed"),
        open_report(report_path, "tenant=passing"),
    )
    assert re.fullmatch(
        r"20.0% -80.0 ✕ regressed was 100.0% interval -[\d.]+ to -[\d.]+", get_text(regressed_page, recall_selector)
    )
    assert re.fullmatch(
        r"66.7% interval -[\d.]+ to \+[\d.]+ detectable drop [\d.]+", get_text(passing_page, recall_selector)
    )
    assert "this run could have seen a drop of" in get_text(passing_page, ".heading")
    interval_box, zero_box = (
        regressed_page.locator(f"{recall_selector} .{css_class}").bounding_box() for css_class in ("range", "zero")
    )
    assert interval_box["x"] + interval_box["width"] / 2 < zero_box["x"]
    assert get_text(open_report(report_path), ".tile:has(h3:text-is('Recall'))").startswith("Recall 43.3% -40.0")


def test_unclear_pass_is_distinguished_from_a_pass(open_report, tmp_path):
    run = StoredRunBuilder(tmp_path)
    run.add_case("clear/search", [build_caught_trial()], [build_caught_trial()])
    run.add_case("shop/search", [build_caught_trial()], [build_caught_trial()])
    with run.store:
        report = run.finalize()
        report.tenants["shop"].unclear = True
        write_reports(run.store, report, tmp_path)
    page = open_report(tmp_path / "report.html")
    assert get_text(page, ".headline").endswith("unclear: shop")
    assert get_text(page, ".tenant-card h2") == "shop ≈ pass (unclear)"


def test_flaky_case_selects_the_trial_with_the_lost_finding_by_default(open_report, tmp_path):
    page = open_report(
        write_single_case_report(
            tmp_path, [build_caught_trial()] * 3, [build_caught_trial(), build_missed_trial(), build_missed_trial()]
        ),
        CASE_FRAGMENT,
    )
    assert "≈ flaky" in get_texts(page, ".heading .badge")
    assert get_text(page, "[aria-current]") == "Trial 2 0/1 caught, 0 noise"
    assert "Trials Caught by 1 of 3 trials in this run, and by 3 of 3 trials in the baseline" in get_texts(
        page, ".card-row"
    )
    assert len(get_texts(page, ".trials a")) == 6


def test_case_view_displays_tool_calls_cost_and_latency(open_report, tmp_path):
    calls = [
        ToolCall(name="read_file", arguments={"path": "a.py"}, output="import os"),
        ToolCall(name="grep", failed=True),
    ]
    usage = Usage(calls=3, input_tokens=5000, output_tokens=300, cost_usd=0.012, seconds=4.2)
    page = open_report(
        write_single_case_report(tmp_path, [build_caught_trial()], [build_caught_trial(tool_calls=calls, usage=usage)]),
        CASE_FRAGMENT,
    )
    assert "Review 4.20 s, 3 calls, 5,000 tokens in, 300 out, $0.0120" in get_text(page, ".heading .facts")
    page.get_by_text("Tool calls").click()
    assert get_texts(page, ".tool-calls summary") == ['read_file {"path":"a.py"}', "grep {} ✕ failed"]
    page.get_by_text("read_file").click()
    assert get_text(page, ".tool-calls pre:visible") == "import os"


def test_miss_without_a_location_displays_the_judges_reason(open_report, tmp_path):
    score = Score(rejected=[Match(expected=0, finding=0, same=False, reason="it is about naming")])
    trial = Trial(answer=Answer(findings=[Finding(detail="Rename it.")]), score=score)
    page = open_report(
        write_single_case_report(tmp_path, [], [trial], labels=[Expected(detail="No tests.")]), CASE_FRAGMENT
    )
    assert get_text(page, ".reason") == "The judge said: it is about naming"
    assert page.get_by_text("no location").count() == 2


def test_errored_case_displays_its_error_and_marks_findings_as_not_scored(open_report, tmp_path):
    unscored_trial = Trial(answer=build_caught_trial().answer, error="the judge timed out")
    page = open_report(
        write_single_case_report(tmp_path, [build_caught_trial()] * 2, [build_caught_trial(), unscored_trial])
    )
    assert get_text(page, "#verdict h1") == "Incomplete"
    assert "search: the judge timed out" in get_texts(page, ".tenant-card li")
    page.locator(".cases a").click()
    assert get_text(page, ".alert") == "! errored the judge timed out"
    assert get_texts(page, ".finding .badge") == ["not scored", "not scored"]


def test_unusable_reply_is_displayed_as_the_reason_for_the_miss(open_report, tmp_path):
    page = open_report(
        write_single_case_report(
            tmp_path, [build_caught_trial()], [build_missed_trial(unusable="it was cut off", bad_replies=['{"findi'])]
        ),
        CASE_FRAGMENT,
    )
    assert get_text(page, ".reason") == "The reply was unusable: it was cut off"
    page.get_by_text("Replies that could not be read").click()
    assert get_text(page, ".collapsible pre") == '{"findi'


def test_findings_outside_the_diff_are_displayed_and_flagged(open_report, tmp_path):
    findings = build_finding(file="b/app/orders.py", line=7), build_finding(line=900), build_finding(file="other.py")
    page = open_report(
        write_single_case_report(tmp_path, [], [build_missed_trial(*findings)], labels=[]), CASE_FRAGMENT
    )
    assert get_preceding_diff_line(page.locator(".finding", has_text="app/orders.py:7")) == (7, "line 7")
    assert get_texts(page, ".finding:has-text('outside diff') code") == ["other.py:42", "app/orders.py:900"]


def test_ignored_findings_are_marked_as_filtered_or_acceptable(open_report, tmp_path):
    trial = build_missed_trial(build_finding(line=7), build_finding(line=900))
    trial.score.ignored = [0, 1]
    run = StoredRunBuilder(tmp_path, candidate_setup=build_setup(scoring={"only_in_diff": True}))
    run.add_case("shop/search", [], [trial], labels=[])
    page = open_report(run.write_html_report(), CASE_FRAGMENT)
    assert get_texts(page, ".finding .badge") == ["filtered out", "outside diff", "acceptable"]
    assert get_texts(page, ".edit code") == ["scoring.only_in_diff: False", "scoring.only_in_diff: True"]


def test_case_without_a_diff_displays_the_reason(open_report, tmp_path):
    run = StoredRunBuilder(tmp_path)
    run.add_case("shop/never", [build_caught_trial()], [build_caught_trial()], diff=None)
    run.add_case("shop/search", [build_caught_trial()], [build_caught_trial()])
    run.store.database.execute("DELETE FROM blob_roots WHERE sha IN (SELECT json_extract(data, '$.diff') FROM cases)")
    report_path = run.write_html_report()
    assert "This run had no diff of the case." in get_texts(open_report(report_path, "tenant=shop&case=never"), ".note")
    page = open_report(report_path, CASE_FRAGMENT)
    assert "The stored run does not hold this case's diff." in get_texts(page, ".note")
    assert get_texts(page, ".finding .badge") == ["✓ caught"]


def test_findings_are_anchored_in_edited_renamed_and_deleted_files(open_report, tmp_path):
    diff = (
        "diff --git a/old.py b/new.py\nrename from old.py\nrename to new.py\n--- a/old.py\n+++ b/new.py\n"
        "@@ -1,2 +1,3 @@\n a\n-b\n+c\n+d\n@@ -20 +21 @@\n-y\n\\ No newline at end of file\n+z\n"
        "diff --git a/gone.py b/gone.py\ndeleted file mode 100644\n--- a/gone.py\n+++ /dev/null\n"
        "@@ -1,2 +0,0 @@\n-p\n-q\n"
    )
    findings = (
        build_finding(file="new.py", line=2),
        build_finding(file="new.py", line=21),
        build_finding(file="gone.py", line=1),
    )
    page = open_report(
        write_single_case_report(tmp_path, [], [build_missed_trial(*findings)], labels=[], diff=diff), CASE_FRAGMENT
    )
    assert get_texts(page, ".line:has(+ .finding) code") == ["c", "z", "p"]
    assert get_texts(page, ".file > summary .chip") == ["was old.py", "deleted"]


def test_agent_attempt_displays_its_checks_task_and_agent(open_report, tmp_path):
    attempt = AgentAttempt(
        prompt="Greet <people>.", patch="+hello", agent="sed 4", interventions=["Approved"], seconds=1
    )
    checks = {
        "test_greets": AcceptanceCheckResult(outcome="passed"),
        "test_names": AcceptanceCheckResult(outcome="failed", message="no <name>"),
    }
    score = Score(ignored=[0], verifications={0: Verification(status="failed", revision="r1", checks=checks)})
    failed_trial = Trial(answer=Answer(findings=[Finding(detail="A patch")], attempt=attempt), score=score)
    page = open_report(write_single_case_report(tmp_path, [], [failed_trial], checks="blob"), CASE_FRAGMENT)
    assert get_texts(page, ".stack tbody tr") == ["✕ failed test_names no <name>", "✓ passed test_greets"]
    assert "Agent sed 4 Human interventions Approved" in get_text(page, ".stack .facts")
    page.click("summary:text-is('Task')")
    assert get_text(page, "details[open] pre") == "Greet <people>."


def test_change_in_agent_tool_usage_is_displayed_without_failing_the_gate(open_report, tmp_path):
    candidate_setup = build_setup(reviewer={"kind": "agent"})
    baseline_setup = candidate_setup.model_copy(
        update={"flow": AgentFlow(trials=60, next={"(start)": {"respond": 60}})}
    )
    run = StoredRunBuilder(tmp_path, "live", baseline_setup=baseline_setup, candidate_setup=candidate_setup)
    for index in range(20):
        run.add_case(
            f"shop/{index}",
            [build_caught_trial()] * 3,
            [build_caught_trial(tool_calls=[ToolCall(name="search", output="a:1:b")])],
        )
    report_path = run.write_html_report()
    page = open_report(report_path, "tenant=shop")
    assert "pass" in get_text(page, "#view h1")
    assert "search" in get_texts(page, "section:has(h2:text-is('Agent behaviour')) code")
    assert "**Needs review:**" in report_path.with_name("report.md").read_text(encoding="utf-8")


def test_stderr_and_forge_calls_are_displayed_as_text(open_report, tmp_path):
    stderr, calls = "</script><img src=x> KeyError", ["200 GET /pulls/1", "404 POST /graphql"]
    trial = Trial(error="the command exited 0", diagnostics=Diagnostics(stderr=stderr, forge_calls=calls))
    page = open_report(write_single_case_report(tmp_path, [build_caught_trial()], [trial]), CASE_FRAGMENT)
    assert get_texts(page, ".collapsible[open] summary") == ["Standard error", "Calls to the fake forge"]
    assert page.locator(".collapsible pre").all_text_contents() == [stderr, "\n".join(calls)]
