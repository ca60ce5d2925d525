"""docs/tutorial.md, run from its own text."""

import json
import os
import re
import shutil
import subprocess
import sysconfig

from tests.support.projects import REPOSITORY

TUTORIAL = (REPOSITORY / "docs/tutorial.md").read_text(encoding="utf-8")


def test_tutorial_reaches_original_changes_a_regression_its_cause_and_a_better_variant(tmp_path):
    (tmp_path / "checkout/docs").mkdir(parents=True)
    shutil.copy(REPOSITORY / "docs/practice-repo.sh", tmp_path / "checkout/docs")
    reports = tmp_path / "shop-evals/reports"
    working_directory = tmp_path / "checkout"
    exit_codes = []
    for language, block in re.findall(r"^```(sh|text)\n(.*?)^```", TUTORIAL, re.DOTALL | re.MULTILINE):
        if language == "sh":
            process = _run_script(block, working_directory, home_directory=tmp_path)
            exit_codes.append(process.returncode)
            working_directory = reports.parent
            if process.returncode == 1:
                assert process.stdout.startswith("REGRESSION"), process.stdout + process.stderr
                shutil.copytree(reports, tmp_path / "regression")
            continue
        # The page abbreviates output with dots.
        for line in block.splitlines():
            assert _collapse_whitespace(line.removesuffix("...")) in _collapse_whitespace(process.stdout), (
                process.stdout + process.stderr
            )
    assert exit_codes == [0, 0, 0, 0, 1, 0, 0, 0]

    regression = _read_shop_report(tmp_path / "regression")
    assert regression["verdict"] == "regression"
    assert regression["totals"]["tp"] == 4
    assert regression["findings"]["lost"]["count"] == 7
    assert "SQL injection through the customer name" in (tmp_path / "regression/report.md").read_text(encoding="utf-8")
    assert (tmp_path / "regression/report.html").is_file()

    final_totals = _read_shop_report(reports)["totals"]
    assert final_totals["tp"] == 11
    assert final_totals["fp"] == 0


def _run_script(script, working_directory, home_directory):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    return subprocess.run(
        ["sh", "-e", "-c", script],
        cwd=working_directory,
        env={"PATH": path, "HOME": str(home_directory)},
        capture_output=True,
        encoding="utf-8",
        timeout=300,
    )


def _read_shop_report(report_directory):
    return json.loads((report_directory / "report.json").read_bytes())["tenants"]["shop"]


def _collapse_whitespace(text):
    return " ".join(text.split())
