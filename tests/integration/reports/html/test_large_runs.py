"""Test that the page of a large run includes the details of changed cases, and reports what it omits."""

from hypothesis import given
from hypothesis import strategies as st

from goldgate.reports.html.diffs import build_file_views
from goldgate.reports.html.page import render_html_report
from goldgate_worker.domain.diff import FileDiff, Hunk
from goldgate_worker.domain.labels import Expected
from tests.support.browser import get_preceding_diff_line, get_text, get_texts
from tests.support.projects import build_finding, build_label, build_new_file_diff
from tests.support.stored_runs import StoredRunBuilder, build_caught_trial, build_missed_trial


def test_changed_case_is_listed_first_and_omitted_cases_are_counted(open_report, tmp_path):
    run, caught_trials = StoredRunBuilder(tmp_path), [build_caught_trial()]
    for index in range(3000):
        run.add_case(f"tenant-{index % 2000:04}/case-{index}", caught_trials, caught_trials)
    run.add_case("tenant-1999/zebra", caught_trials, [build_missed_trial()])
    page = open_report(run.write_html_report())
    assert "findings of 2,801 cases that it lists; the categories and reasons of 1,700 tenants" in get_text(
        page, ".omission-note"
    )
    page.locator(".cases a").first.click()
    assert get_texts(page, ".finding .badge")[0] == "▼ lost"
    page.get_by_role("searchbox").fill("tenant-1998")
    page.get_by_role("link", name="tenant-1998").click()
    page.get_by_text("leaves out this tenant's detail").wait_for()
    assert get_text(page, "tbody tr:has-text('tenant-1998')").startswith("tenant-1998 ✓ pass 1/1")
    page.get_by_role("searchbox").fill("case-2999 add search")
    page.get_by_role("link", name="case-2999").click()
    page.get_by_text("goldgate run --case tenant-0999/case-2999").wait_for()


def test_rendering_queries_only_the_displayed_cases(tmp_path):
    run, caught_trials, statements = StoredRunBuilder(tmp_path), [build_caught_trial()], []
    for index in range(2001):
        run.add_case(f"shop/case-{index}", caught_trials, caught_trials)
    with run.store as store:
        report = run.finalize()
        store.database.set_trace_callback(statements.append)
        list(render_html_report(store, report))
    trial_queries = [statement for statement in statements if "trials.data" in statement]
    assert len(trial_queries) == 200
    assert all("AND name =" in statement for statement in trial_queries)


def test_truncated_diff_retains_the_lines_of_all_500_findings(open_report, tmp_path):
    diff = build_new_file_diff(lines=100_000, word="x" * 45)
    label = Expected(**build_label(lines=[99_990, 99_992]))
    run = StoredRunBuilder(tmp_path)
    run.add_case(
        "shop/huge",
        [build_caught_trial()],
        [build_missed_trial(*(build_finding(line=199 * index) for index in range(1, 501)))],
        [label],
        diff,
    )
    report_path = run.write_html_report()
    assert len(diff) > 5_000_000 > 5 * report_path.stat().st_size
    page = open_report(report_path, "tenant=shop&case=huge")
    assert page.locator(".line + .finding").count() == 501
    assert get_preceding_diff_line(page.locator(".finding", has_text="lost")) == (99_992, "x" * 45 + " 99992")
    page.locator(".jump-links button").first.click()
    assert "app/orders.py:99990-99992" in get_text(page, ".finding:focus")
    displayed_line_count = page.locator(".file .line").count()
    assert get_texts(page, ".gap")[-1] == f"{100_000 - displayed_line_count:,} lines of this file's diff are left out"


def test_large_diffs_of_unchanged_cases_do_not_displace_other_case_details(open_report, tmp_path):
    run = StoredRunBuilder(tmp_path)
    caught_trials = [build_caught_trial()]
    large_diff = build_new_file_diff(lines=5000, word="x" * 1000)
    run.add_case("shop/a", caught_trials, caught_trials, diff=large_diff)
    run.add_case("shop/b", caught_trials, caught_trials, diff=large_diff)
    run.add_case("shop/c", caught_trials, caught_trials)
    page = open_report(run.write_html_report(), "tenant=shop&case=b")
    assert f"To stay quick to write, this page leaves out the diff ({len(large_diff):,} bytes)." in get_texts(
        page, ".note"
    )
    page.keyboard.press("n")
    assert len(get_texts(page, ".file .line")) == 60


def test_page_stays_under_20_mb_when_every_changed_case_has_long_findings(open_report, tmp_path):
    run, verbose_trials = (
        StoredRunBuilder(tmp_path),
        [build_missed_trial(*[build_finding(line=1, detail="<" * 2000)] * 30)],
    )
    for index in range(400):
        run.add_case(f"shop/case-{index}", [build_caught_trial()], verbose_trials)
    report_path = run.write_html_report()
    assert report_path.stat().st_size < 20_000_000
    page = open_report(report_path)
    assert "the diffs and findings of" in get_text(page, ".omission-note")
    page.locator(".cases a").first.click()
    assert "more characters left out" in get_texts(page, ".finding:has-text('new noise') p")[0]


@given(st.lists(st.sampled_from("+- "), min_size=1, max_size=60), st.integers(0, 60), st.integers(12, 400))
def test_excerpt_line_numbers_match_the_full_diff(markers, offset, budget_bytes):
    old_number, new_number, lines = 5, 9, []
    for marker in markers:
        lines.append(f"{marker}{old_number},{new_number}")
        old_number, new_number = old_number + (marker != "+"), new_number + (marker != "-")
    file, anchor = FileDiff("a", "a", [Hunk(5, old_number - 5, 9, new_number - 9, lines)]), 9 + offset
    [view] = build_file_views([file], {"a": [anchor]}, budget_bytes)
    displayed_lines = [line for excerpt in view["excerpts"] for line in excerpt["lines"]]
    assert all(
        excerpt["lines"][0][1:] == f"{excerpt['old_start']},{excerpt['new_start']}" for excerpt in view["excerpts"]
    )
    assert len(displayed_lines) + view["omitted_line_count"] == len(lines)
    assert anchor >= new_number or any(line[0] != "-" and line.endswith(f",{anchor}") for line in displayed_lines)
