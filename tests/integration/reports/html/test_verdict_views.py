"""Test that the page says how far a run's evidence reaches."""

from goldgate.reports.files import write_reports
from goldgate_worker.domain.trials import Trial
from tests.support.browser import get_text, get_texts
from tests.support.stored_runs import StoredRunBuilder, build_caught_trial, build_missed_trial, build_setup

HIT, MISS = build_caught_trial(), build_missed_trial()


def test_unclear_and_incomplete_runs_differ_from_a_pass_in_the_banner_and_the_trend(open_report, tmp_path):
    for run_id, trial in (("a", HIT), ("b", Trial(error="timeout")), ("c", HIT)):
        run = StoredRunBuilder(tmp_path, "live", run_id)
        run.add_case("shop/first", [HIT] * 3, [HIT])
        run.add_case("shop/second", [HIT] * 3, [trial])
        with run.store:
            report = run.finalize()
            report.tenants["shop"].unclear = run_id == "c"
            write_reports(run.store, report, tmp_path)
    page = open_report(tmp_path / "report.html")
    assert get_text(page, ".banner.unclear h1") == "Pass (unclear)"
    assert get_text(page, ".run-note").startswith("Unclear means")
    assert get_texts(page, ".glossary dt") == ["Interval", "Detectable drop", "Category agreement"]
    assert page.locator(".chart .symbol").evaluate_all("marks => marks.map(mark => mark.firstChild.data)") == [*"✓!≈"]
    assert len(page.locator(".recall polyline").get_attribute("points").split()) == 2
    assert (tmp_path / "report.md").read_text(encoding="utf-8").startswith("## goldgate: pass (unclear)")
    assert "Unclear means" in (tmp_path / "junit.xml").read_text(encoding="utf-8")


def test_overview_has_one_recall_when_only_some_cases_are_compared(open_report, tmp_path):
    run = StoredRunBuilder(tmp_path, "live")
    for tenant in ("api", "web"):
        run.add_case(f"{tenant}/added", [], [HIT] * 3)
        for index in range(4):
            run.add_case(f"{tenant}/c{index}", [HIT] * 3, [MISS if index else HIT] * 3)
    page = open_report(run.write_html_report())
    assert get_text(page, ".tile:has(h3:text-is('Recall')) b") == "40.0%"
    assert "across all tenants, recall fell by 75.0 points" in get_texts(page, ".run-note")[0].lower()
    assert get_texts(page, ".tenant-card li")[0].startswith("recall fell by 75.0 points")
    assert "Compared cases" in get_texts(page, ".glossary dt")


def test_chance_miss_shows_its_trial_counts_and_an_errored_trial_is_no_miss(open_report, tmp_path):
    run = StoredRunBuilder(tmp_path, "live")
    run.add_case("shop/errored", [HIT] * 3, [HIT, Trial(error="timeout")])
    run.add_case("shop/unlucky", [HIT] * 3, [MISS])
    page = open_report(run.write_html_report())
    assert get_texts(page, ".cases .badges") == ["! errored", "▽ missed more often"]
    page.get_by_role("link", name="errored").click()
    assert "Trials Caught by 1 of 1 trial in this run, and by 3 of 3 trials in the baseline" in get_texts(
        page, ".card-row"
    )
    page.keyboard.press("n")
    assert get_texts(page, ".finding.warn .badge") == ["▽ missed more often", "○ missed"]


def test_reworded_prompt_in_a_mock_run_asks_for_a_live_run(open_report, tmp_path):
    run = StoredRunBuilder(tmp_path, candidate_setup=build_setup("Review this carefully."))
    run.add_case("shop/search", [HIT], [HIT])
    run.store.database.execute("UPDATE baselines SET data = json_set(data, '$.wording_sha', 'old')")
    page = open_report(run.write_html_report())
    assert get_text(page, "#verdict h1") == "Needs a live run"
    assert "no baseline" not in page.locator("main").inner_text().lower().replace("-", " ")
