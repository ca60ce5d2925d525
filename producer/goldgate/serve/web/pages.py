"""Render HTML pages, each with its stylesheet and script inline."""

from datetime import UTC, datetime
from functools import cache
from importlib.resources import files

from fastapi.responses import HTMLResponse
from markdown_it import MarkdownIt
from markupsafe import Markup

from goldgate.reports import compute_csp_hash, get_template_environment, read_stylesheet
from goldgate.serve.web.authentication import Principal
from goldgate_worker.util import format_count, format_truncated_list

_PACKAGE = "goldgate.serve.web"
_INLINE_MARKDOWN = MarkdownIt("zero").enable(["backticks", "escape", "entity"])


def render_web_page(
    template_name: str, principal: Principal | None, base_path: str, *, status_code: int = 200, **context: object
) -> HTMLResponse:
    """Render a template, with a Content-Security-Policy that allows only its inline assets.

    Args:
        base_path: The URL path prefix under which the server is reached.
    """
    style, script = _load_assets()
    helpers = {
        "format_count": format_count,
        "format_truncated_list": format_truncated_list,
        "format_timestamp": _format_timestamp,
        "render_inline_markdown": _render_inline_markdown,
    }
    template = get_template_environment(_PACKAGE).get_template(f"{template_name}.html")
    html = template.render(context | helpers, principal=principal, base_path=base_path, style=style, script=script)
    policy = (
        f"default-src 'none'; style-src {compute_csp_hash(style)}; script-src {compute_csp_hash(script)};"
        " connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
    return HTMLResponse(html, status_code, {"Content-Security-Policy": policy})


@cache
def _load_assets() -> tuple[str, str]:
    names = ("pages.css", "live.js", "forms.js")
    style, *scripts = (files(_PACKAGE).joinpath("assets", name).read_text("utf-8") for name in names)
    return read_stylesheet("base") + style, "\n".join(scripts)


def _render_inline_markdown(line: str) -> Markup:
    """Render a line's code spans and escapes. Any other markup, such as HTML or a link, stays text."""
    return Markup(_INLINE_MARKDOWN.renderInline(line))


def _format_timestamp(timestamp: float) -> str:
    return f"{datetime.fromtimestamp(timestamp, UTC):%Y-%m-%d %H:%M} UTC"
