"""goldgate compare."""

from typing import Annotated

from typer import Argument, Exit

from goldgate.cli._options import ConfigOption, JsonOption, TenantsOption
from goldgate.project import open_project
from goldgate.reports import compare_references

_SOURCE_HELP = "A baseline file, a directory of them, a report.json, a run's id, latest or previous."


def command(
    old: Annotated[str, Argument(help=_SOURCE_HELP)],
    new: Annotated[str, Argument(help=_SOURCE_HELP)],
    tenant: TenantsOption = None,
    config: ConfigOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare two runs or two baselines, in Markdown for a pull request.

    Exits 0 when nothing needs review, 1 when something does and 2 on an error.
    """
    comparison = compare_references(open_project(config), old, new, tenant or ())
    print(comparison.model_dump_json(indent=2) if as_json else comparison.to_markdown().rstrip())
    raise Exit(comparison.exit_code)
