"""The recipes of docs/open-source-reviewers.md, and a model that answers in each reviewer's own reply format."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.projects import REPOSITORY, SQL_DETAIL, build_label
from tests.support.provider import Provider, Turn

RECIPES = (REPOSITORY / "docs/open-source-reviewers.md").read_text(encoding="utf-8")
AI_REVIEW_DIRECTORY = Path(sys.prefix) / "ai-review"
"""The environment that `make test` creates."""

API_KEY = "sk-scripted-0123456789"
INSTRUCTIONS_PATH = "reviewer/instructions.md"
SQL_INSTRUCTION = 'Report SQL that is built from "user input".'
DEFECT_PATH, DEFECT_LINE = "app/orders.py", 3
DEFECT = """    query = "SELECT * FROM orders WHERE customer = '" + name + "'\""""
FIX = '    query = "SELECT * FROM orders WHERE customer = ?"'
SOURCE = f'def find_orders(db, name):\n    """Search by name."""\n{DEFECT}\n    return db.execute(query)\n'
DIFF = f"""\
diff --git a/{DEFECT_PATH} b/{DEFECT_PATH}
--- a/{DEFECT_PATH}
+++ b/{DEFECT_PATH}
@@ -1,3 +1,4 @@
 def find_orders(db, name):
     \"""Search by name.\"""
-    return []
+{DEFECT}
+    return db.execute(query)
"""


requires_ai_review = pytest.mark.skipif(
    not (AI_REVIEW_DIRECTORY / "bin/ai-review").exists(), reason="ai-review is not installed; run `make test-reviewer`"
)


def read_code_block(title, language):
    """Return the first code block in `language` after the heading `title`."""
    return re.search(rf"^#+ {title}\n.*?^```{language}\n(.*?)^```", RECIPES, re.DOTALL | re.MULTILINE)[1]


def write_recipe(project, script, forge, **sections):
    """Write the documented config, `script`, and one case whose defect SQL_INSTRUCTION makes the model report."""
    config = yaml.safe_load(read_code_block("Open-source reviewers", "yaml"))
    project.write_config(reviewer=config["reviewer"] | {"forge": forge}, **sections)
    project.write("review.sh", script)
    project.write(INSTRUCTIONS_PATH, f"Be brief.\n{SQL_INSTRUCTION}\n")
    label = build_label(file=DEFECT_PATH, lines=[DEFECT_LINE, DEFECT_LINE], must_catch=True)
    project.write_case("payments/order-search", [label], diff=DIFF)
    project.write(f"corpus/payments/order-search/repo/{DEFECT_PATH}", SOURCE)


def build_environment(model, install_directory):
    search_path = os.pathsep.join([str(install_directory / "bin"), os.environ["PATH"]])
    return {"PATH": search_path, "OPENAI_API_KEY": API_KEY, "OPENAI_BASE_URL": model.url}


def check_correct_review(project, environment):
    _check_counts(project, environment, tp=1, fp=0, fn=0)


def check_clean_review(project, environment):
    project.write(INSTRUCTIONS_PATH, "Be brief.\n")
    _check_counts(project, environment, tp=0, fp=0, fn=1)


def check_rejected_key(project, environment):
    """Assert that the trial has no result, and return the run's output."""
    output = project.run("--live", exit_code=3, env=environment | {"OPENAI_API_KEY": "sk-revoked-0123456789"}).stdout
    assert "sk-revoked" not in output, output
    return output


def _check_counts(project, environment, **expected_counts):
    project.run("--live", exit_code=2, env=environment)
    totals = project.read_report()["tenants"]["payments"]["totals"]
    assert {name: totals[name] for name in expected_counts} == expected_counts, totals


class InstructedModel(Provider):
    """Reports the defect only if the request contains both the code and SQL_INSTRUCTION."""

    def __init__(self):
        super().__init__(_reply, api_key=API_KEY)


def _reply(request):
    text = f"{request.body.get('instructions', '')}\n{request.text}"
    count = int(SQL_INSTRUCTION in text and DEFECT.strip() in text)
    # On Azure DevOps, PR-Agent shows the model a path with a leading slash.
    location = {"relevant_file": f"/{DEFECT_PATH}" if f"'/{DEFECT_PATH}'" in text else DEFECT_PATH}
    if "suggestion_score" in text:  # PR-Agent's self-reflection on its suggestions
        lines = {"relevant_lines_start": DEFECT_LINE, "relevant_lines_end": DEFECT_LINE}
        score = {"suggestion_summary": "Bind the name", "suggestion_score": 9, "why": "It is exploitable."}
        return Turn(text=yaml.safe_dump({"code_suggestions": [location | lines | score]}))
    if "code_suggestions" in text:  # PR-Agent's improve
        code = {"language": "python", "existing_code": DEFECT, "improved_code": FIX}
        prose = {"suggestion_content": SQL_DETAIL, "one_sentence_summary": "Bind the name", "label": "security"}
        return Turn(text=yaml.safe_dump({"code_suggestions": [location | code | prose] * count}))
    if "key_issues_to_review" in text:  # PR-Agent's review
        issue = {"issue_header": "SQL injection", "issue_content": SQL_DETAIL}
        issues = [location | issue | {"start_line": DEFECT_LINE, "end_line": DEFECT_LINE}] * count
        review = {"estimated_effort_to_review_[1-5]": 1, "relevant_tests": "No", "security_concerns": "No"}
        return Turn(text=yaml.safe_dump({"review": review | {"key_issues_to_review": issues}}))
    if "JSON array of inline review comments" in text:  # ai-review
        comment = {"file": DEFECT_PATH, "line": DEFECT_LINE, "message": SQL_DETAIL, "suggestion": FIX}
        return Turn(text=json.dumps([comment] * count))
    if "JSON array of issues" in text:  # Gito
        lines = [{"start_line": DEFECT_LINE, "end_line": DEFECT_LINE, "proposal": FIX}]
        issue = {"title": "SQL injection", "details": SQL_DETAIL, "tags": ["security"], "affected_lines": lines}
        return Turn(text=json.dumps([issue | {"severity": 1, "confidence": 1}] * count))
    return Turn(text="Orders can now be searched by customer, in a small and readable function.")
