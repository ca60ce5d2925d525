"""Assemble the template, stylesheets, scripts and data into one self-contained HTML file."""

import hashlib
from base64 import b64encode
from collections.abc import Iterator
from importlib.resources import files

from goldgate.reports import formatting, verdicts
from goldgate.reports.headline import format_headline
from goldgate.reports.html.data import generate_data_blocks
from goldgate.reports.templating import get_template_environment
from goldgate_worker.domain import Report
from goldgate_worker.store import RunStore

_PACKAGE = "goldgate.reports.html"
_STYLESHEET_NAMES = ("base", "report", "diff")
# The scripts are concatenated in this order, and share one module scope.
_SCRIPT_NAMES = (
    "dom", "markdown", "data", "badges", "glossary", "metrics", "trend", "edits", "filters", "case-list",
    "explanations", "overview", "tenant", "findings", "diff", "case", "keyboard", "history", "main",
)  # fmt: skip


def render_html_report(store: RunStore, report: Report) -> Iterator[str]:
    """Render report.html as a stream of text chunks."""
    style = "".join(map(read_stylesheet, _STYLESHEET_NAMES))
    script = "".join(map(read_script, _SCRIPT_NAMES))
    template = get_template_environment(_PACKAGE).get_template("report.html")
    verdict = verdicts.format_run_verdict(report)
    return template.generate(
        verdict=verdict,
        verdict_title=_format_verdict_title(store, report, verdict),
        verdict_explanation=verdicts.VERDICT_EXPLANATIONS.get(verdict),
        report=report,
        formatting=formatting,
        style=style,
        style_hash=compute_csp_hash(style),
        script=script,
        script_hash=compute_csp_hash(script),
        headline=format_headline(report),
        blocks=generate_data_blocks(store, report),
    )


def _format_verdict_title(store: RunStore, report: Report, verdict: str) -> str:
    if verdict != "no-baseline":
        return "Needs a live run" if verdict == verdicts.NEEDS_LIVE_RUN else verdict.capitalize()
    names = (name for name, tenant in report.tenants.items() if verdicts.format_verdict(tenant) == verdict)
    return "No usable baseline" if any(store.manifest.tenants[name].baseline for name in names) else "No baseline"


def read_stylesheet(name: str) -> str:
    """Read a stylesheet by name. `base` defines the colours, typography, tables and badges of all goldgate pages."""
    return _read_asset("styles", f"{name}.css")


def read_script(name: str) -> str:
    """Read a script by name. The triage page also uses `dom`, `badges`, `edits`, `findings` and `diff`."""
    return _read_asset("scripts", f"{name}.js")


def compute_csp_hash(inline_source: str) -> str:
    """Return the Content-Security-Policy hash source that allows an inline script or style."""
    return f"'sha256-{b64encode(hashlib.sha256(inline_source.encode()).digest()).decode()}'"


def _read_asset(directory: str, filename: str) -> str:
    return files(_PACKAGE).joinpath(directory, filename).read_text(encoding="utf-8")
