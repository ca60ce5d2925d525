"""Test that search, filters, the next-case links and Back work together, on a run of several hundred cases."""

import json

import pytest

from goldgate.reports.html.case_index import CaseIndex
from tests.support.browser import get_text, get_texts
from tests.support.projects import build_finding
from tests.support.stored_runs import StoredRunBuilder, build_caught_trial, build_missed_trial


@pytest.fixture(scope="module")
def report_path(tmp_path_factory):
    """Build 300 unchanged cases. The odd ones have a miss and noise, and every third has the tag `auth`."""
    run = StoredRunBuilder(tmp_path_factory.mktemp("navigation"))
    for index in range(300):
        noise = build_finding(line=60 if index % 4 == 1 else 2, detail=f"Rename `value_{index}` for **clarity**.")
        trials = [build_missed_trial(noise) if index % 2 else build_caught_trial()]
        run.add_case(
            f"{'api' if index < 200 else 'web'}/c{index:03}",
            trials,
            trials,
            diff=None,
            tags=["auth"] * (index % 3 == 0),
        )
    return run.write_html_report()


def test_search_and_filters_select_the_next_case_and_back_returns_to_the_row(open_report, report_path):
    page = open_report(report_path)
    page.get_by_role("button", name="missed 150").click()
    page.get_by_role("searchbox").fill("value_299 for clarity")
    assert get_texts(page, ".cases tbody th") == ["c299"]
    page.get_by_role("searchbox").fill("add search")
    page.get_by_role("button", name="Show more").click()
    link = page.get_by_role("link", name="c199")
    link.scroll_into_view_if_needed()
    link_top = link.bounding_box()["y"]
    link.click()
    page.get_by_role("navigation", name="Baseline").get_by_role("link").click()
    page.locator("[data-side=baseline][aria-current]").wait_for()
    page.get_by_role("link", name="Next case").click()
    page.get_by_text("101 of 150: “add search”, missed").wait_for()
    assert get_text(page, "#breadcrumb span") == "c201"
    page.evaluate("history.go(-3)")
    assert get_text(page, ".cases a:focus") == "c199"
    assert link.bounding_box()["y"] == pytest.approx(link_top, abs=1)
    assert page.get_by_role("searchbox").input_value() == "add search"
    assert get_text(page, "[aria-pressed=true]") == "missed 150"


def test_cause_links_to_its_cases_and_clearing_a_search_returns_to_them(open_report, report_path):
    page = open_report(report_path, "tenant=web")
    assert get_texts(page, ".card:has(h3:text-is('By tag')) li") == ["(none) 33 of 67", "auth 17 of 33"]
    assert get_text(page, ".noise .finding-item b") == "50 times in 50 cases"
    page.get_by_role("link", name="wrong lines").click()
    page.get_by_role("button", name="missed 25", pressed=True).wait_for()
    page.get_by_label("Tag").select_option("auth")
    expected_names = [f"c{index}" for index in range(201, 300, 12)]
    assert get_texts(page, ".cases tbody th") == expected_names
    page.get_by_role("searchbox").fill("c009")
    assert get_texts(page, ".cases tbody th") == ["c009"]
    page.get_by_role("searchbox").fill("")
    assert get_texts(page, ".cases tbody th") == expected_names


def test_index_shortens_titles_before_it_omits_a_case(tmp_path):
    run = StoredRunBuilder(tmp_path)
    for index in range(50):
        run.add_case(f"shop/c{index:02}", [build_caught_trial()], [build_caught_trial()], title="t" * 200)
    with run.store as store:
        report = run.finalize()

        def list_entries(budget_bytes):
            blocks = CaseIndex(store, report, (), 50).generate_blocks(budget_bytes)
            return [entry for _, block in blocks for entry in json.loads(block)[1]]

        assert [list_entries(size)[-1] for size in (20_000, 3_000, 600)] == [
            ["c49", "t" * 200],
            ["c49", "t" * 40],
            ["c49"],
        ]
        assert list_entries(100) == []
