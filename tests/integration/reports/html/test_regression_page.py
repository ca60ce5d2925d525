"""Test the page of a real run, from the verdict to individual diff lines."""

import shlex
import shutil

import pytest
import yaml

from tests.support.browser import get_preceding_diff_line, get_text, get_texts
from tests.support.projects import SQL_DETAIL, Project, build_finding, build_label

STYLE_FINDING = build_finding(category="style", line=10, detail="Rename this variable.")
EARLIER_STYLE_FINDING = build_finding(category="style", line=3, detail="Sort the imports.")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """Build a regression: `payments` loses three findings for three reasons and has new noise.

    `search` gains one finding, with a changed prompt.
    """
    project = Project(tmp_path_factory.mktemp("regression"))
    project.write_config(reviewer={"rules": "rules"}, scoring={"match": "location"})
    project.write("rules/no-raw-sql.md", "Bind every value.\n")
    project.write("rules/be-kind.md", "Be kind.\n")
    project.write_case("payments/by-rule", [build_label()], [build_finding(rule="no-raw-sql")])
    for name in ("payments/drifted", "payments/miscategorised", "payments/steady"):
        project.write_case(name, [build_label()], [build_finding()])
    project.write_case("payments/clean", [], [], title="Tidy the ledger")
    project.write_case("search/improved", [build_label()], [])
    project.run("--update-baseline", "--allow-weak-baseline", exit_code=0)
    shutil.copy(project.root / "reports/report.html", project.root / "passing.html")
    (project.root / "rules/no-raw-sql.md").unlink()
    project.write_mock("payments/drifted", [build_finding(line=46)])
    project.write_mock("payments/miscategorised", [build_finding(category="performance")])
    project.write_mock("payments/clean", [STYLE_FINDING, EARLIER_STYLE_FINDING])
    project.write_mock("search/improved", [build_finding()])
    project.run(exit_code=1)
    return project


@pytest.fixture
def report_path(project):
    return project.root / "reports/report.html"


def test_overview_starts_with_the_verdict_and_the_failing_tenants(open_report, report_path):
    page = open_report(report_path)
    assert get_text(page, "#verdict") == "Regression 1 of 2 tenants got worse: payments"
    assert get_texts(page, ".tenant-card h2") == ["payments ✕ regression", "search ↻ needs live run"]
    assert "recall fell from 100.0% to 25.0% (on 5 cases)" in get_texts(page, ".tenant-card .bullet-list li")
    assert page.locator(".tenant-card").first.bounding_box()["y"] < 300


def test_verdict_is_displayed_without_javascript(open_report, report_path):
    page = open_report(report_path, java_script_enabled=False)
    assert "1 of 2 tenants got worse: payments" in get_text(page, "#verdict")
    assert "download the file" in get_text(page, "#view")


def test_links_navigate_from_the_overview_to_the_tenant_and_the_lost_finding(open_report, report_path):
    page = open_report(report_path)
    page.locator(".tenant-card h2 a").first.click()
    assert get_text(page, "tr:has(th:text-is('security')) td:nth-of-type(1)") == "25.0% -75.0 ✕ regressed was 100.0%"
    page.locator(".cases").get_by_role("link", name="drifted").click()
    lost_card = page.locator(".finding", has_text="lost")
    assert get_preceding_diff_line(lost_card) == (44, "line 44")
    assert get_preceding_diff_line(page.locator(".finding", has_text="new noise")) == (46, "line 46")
    assert get_texts(page, ".line.label-window code") == [f"line {number}" for number in range(40, 45)]
    assert f"Baseline {SQL_DETAIL}" in get_texts(page, ".card-row")
    page.go_back()
    assert get_text(page, "#view h1:has-text('payments')") == "payments ✕ regression"


@pytest.mark.parametrize(
    ("case", "expected_reason"),
    [
        ("drifted", "2 lines off, at line 46"),
        ("miscategorised", "Wrong category: performance"),
        ("by-rule", "The rule no-raw-sql no longer reaches this case"),
    ],
)
def test_missed_finding_displays_its_reason(open_report, report_path, case, expected_reason):
    assert get_text(open_report(report_path, f"tenant=payments&case={case}"), ".finding .reason") == expected_reason


def test_gained_finding_is_displayed_as_missed_in_the_baseline_trial(open_report, report_path):
    page = open_report(report_path, "tenant=search&case=improved")
    assert get_texts(page, ".finding .badge") == ["▲ gained", "✓ caught"]
    page.get_by_role("navigation", name="Baseline").get_by_role("link").click()
    assert get_texts(page, ".finding.warn .badge") == ["○ missed"]


def test_rule_removed_from_every_prompt_is_displayed_once_with_its_text(open_report, report_path):
    page = open_report(report_path)
    assert get_texts(page, ".edit summary > *") == ["Rule no-raw-sql no longer in the prompt", "payments, search"]
    assert get_text(page, ".edit .removed code") == "Bind every value."


def test_trend_includes_each_stored_run(open_report, report_path):
    page = open_report(report_path)
    assert page.locator(".chart .recall circle").count() == 2
    page.get_by_text("The 2 runs as a table").click()
    assert get_texts(page, ".trend td:nth-child(2)") == ["✕ regression", "◆ baseline"]
    assert get_texts(page, ".trend td:nth-child(3)") == ["40.0%", "80.0%"]


def test_case_filter_applies_and_persists_across_a_reload(open_report, report_path):
    page = open_report(report_path)
    page.get_by_role("button", name="lost 3").click()
    page.reload()
    assert get_texts(page, ".cases tbody th") == ["by-rule", "drifted", "miscategorised"]


@pytest.mark.parametrize("query", ["rename THIS", "ledger", "payments style"])
def test_search_matches_names_titles_and_findings(open_report, report_path, query):
    page = open_report(report_path)
    page.get_by_role("searchbox").fill(query)
    assert get_texts(page, ".cases tbody th") == ["clean"]


def test_keyboard_shortcuts_navigate_to_a_finding_and_back(open_report, report_path):
    page = open_report(report_path)
    page.keyboard.press("/")
    page.keyboard.type("lost noise")
    page.keyboard.press("Enter")
    page.keyboard.press("Enter")
    page.locator(".finding").first.wait_for()
    for key in "jjk":
        page.keyboard.press(key)
    assert "2 lines off" in get_text(page, ".finding:focus")
    page.keyboard.press("b")
    assert get_texts(page, ".finding.good .badge") == ["✓ caught"]
    page.keyboard.press("n")
    page.locator("#breadcrumb", has_text="miscategorised").wait_for()
    page.keyboard.press("u")
    page.get_by_role("heading", name="Search: lost noise").wait_for()
    assert get_text(page, "a:focus") == "miscategorised"
    page.keyboard.press("u")
    page.locator("#verdict").wait_for()
    page.keyboard.press("?")
    assert "Up a level" in get_text(page, "dialog[open]")


def test_theme_matches_the_system_preference_until_toggled(open_report, report_path):
    light, dark = "rgb(247, 246, 242)", "rgb(19, 20, 23)"
    for scheme, initial_colour, toggled_colour in (("light", light, dark), ("dark", dark, light)):
        page = open_report(report_path, color_scheme=scheme)
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == initial_colour
        page.get_by_role("button", name="Theme").click()
        assert page.evaluate("getComputedStyle(document.body).backgroundColor") == toggled_colour


@pytest.mark.parametrize("fragment", ["", "tenant=payments", "tenant=payments&case=drifted"])
def test_views_do_not_overflow_a_mobile_viewport(open_report, report_path, fragment):
    page = open_report(report_path, fragment, viewport={"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_passing_run_lists_and_links_its_cases(open_report, project):
    page = open_report(project.root / "passing.html")
    assert get_text(page, "#verdict h1") == "Pass"
    assert len(get_texts(page, ".cases tbody th")) == 6
    assert page.locator(".omission-note").count() == 0
    assert "There was no baseline to compare with." in get_texts(page, ".note")
    page.get_by_role("link", name="steady").click()
    assert get_texts(page, ".finding .badge") == ["✓ caught"]


def test_unknown_route_displays_a_not_found_view(open_report, report_path):
    assert get_text(open_report(report_path, "tenant=payments&case=gone"), "#view h1") == "Not in this report"


def test_displayed_promote_command_promotes_its_false_positive(open_report, project, report_path, tmp_path):
    card = open_report(report_path, "tenant=payments&case=clean").locator(".finding", has_text=STYLE_FINDING["detail"])
    card.get_by_text("Make it golden").click()
    program, *arguments = shlex.split(card.locator(".command").inner_text())
    project_copy = Project(shutil.copytree(project.root, tmp_path / "copy"))
    project_copy.run_command(*arguments, exit_code=0)
    labels = yaml.safe_load((project_copy.root / "corpus/payments/clean/case.yaml").read_text())["expected"]
    assert program == "goldgate"
    assert [label["detail"] for label in labels] == [STYLE_FINDING["detail"]]
