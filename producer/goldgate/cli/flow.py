"""goldgate flow show, diff and learn."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer, echo

from goldgate.cli._options import ConfigOption, JsonOption, TenantsOption
from goldgate.flows import (
    diff_flows,
    learn_flow,
    read_flow,
    read_tool_manifest,
    read_transcripts,
    render_flow_markdown,
    write_flow,
)
from goldgate_worker.gate import DEFAULT_DIFF_TOLERANCE, DEFAULT_LOOKUP_THRESHOLD, EpisodeSource
from goldgate_worker.util import InputError, format_count, to_single_line
lazy from goldgate.flows import read_stored_episodes
lazy from goldgate.project import find_named_run, find_stored_run, open_project

command = Typer(help="Review which lookups an agent may make, and where their arguments come from.")

ThresholdOption = Annotated[float, Option(help="The minimum share × chance at which the flow makes a lookup.")]


@command.command("show")
def show_flow_file(
    flow: Annotated[Path, Argument(help="A flow file.")], threshold: ThresholdOption = DEFAULT_LOOKUP_THRESHOLD
) -> None:
    """Print a flow as Markdown."""
    _print_utf8(render_flow_markdown(read_flow(flow), threshold))


@command.command("diff")
def diff_flow_files(
    old: Annotated[Path, Argument(help="The flow in use.")],
    new: Annotated[Path, Argument(help="The flow to replace it.")],
    threshold: ThresholdOption = DEFAULT_LOOKUP_THRESHOLD,
    tolerance: Annotated[float, Option(help="The minimum change in a value that is listed.")] = DEFAULT_DIFF_TOLERANCE,
    as_json: JsonOption = False,
) -> None:
    """List what the new flow can do that the old one could not, and exit 1 if there is anything."""
    comparison = diff_flows(read_flow(old), read_flow(new), threshold, tolerance)
    _print_utf8(comparison.model_dump_json(indent=2) + "\n" if as_json else comparison.to_markdown())
    raise Exit(comparison.exit_code)


@command.command("learn")
def learn_flow_file(
    traces: Annotated[Path, Argument(help="Transcripts (a file or directory), or a stored run: id, path or latest.")],
    out: Annotated[Path, Option(help="The flow file to write.")],
    manifest: Annotated[Path | None, Option(help="The tools' kinds: a mapping, a flow or a tools/list reply.")] = None,
    constants: Annotated[bool, Option("--constants", help="Keep arguments that always had one value.")] = False,
    domain: Annotated[str | None, Option(help="The flow's name.")] = None,
    tenants: TenantsOption = None,
    config: ConfigOption = None,
) -> None:
    """Learn a flow from successful episodes."""
    if out.is_dir() or any(path and path.resolve() == out.resolve() for path in (traces, manifest)):
        raise InputError("is a directory or one of the inputs; --out must be a separate file", out)
    tool_kinds = read_tool_manifest(manifest) if manifest else None
    flow, episode_count, unclassified_tools = learn_flow(
        _open_episode_source(traces, tenants, config), tool_kinds, domain=domain, include_constants=constants
    )
    write_flow(flow, out)
    _print_utf8(
        f"Wrote {out}: {format_count(len(flow.sites.next), 'site')} "
        f"and {format_count(len(flow.sites.reads), 'read-only tool')}, "
        f"from the {format_count(flow.provenance.habit_episodes, 'successful episode')} of {episode_count:,}.\n"
    )
    if unclassified_tools:
        tool_list = to_single_line(", ".join(unclassified_tools))
        echo(f"warning: not in a --manifest, so never taken for read-only: {tool_list}", err=True)


def _open_episode_source(path: Path, tenants: list[str] | None, config: Path | None) -> EpisodeSource:
    # A run's name can contain a dot, as in `model-5.1`.
    is_run_name = path.suffix and not path.exists() and find_named_run(open_project(config), str(path))
    if path.suffix != ".sqlite" and (path.exists() or path.suffix) and not is_run_name:
        # A project directory, its .goldgate directory or its runs directory selects the newest stored run.
        for directory in (path / ".goldgate/runs", path / "runs", path):
            if newest_run := max(directory.glob("*.sqlite"), default=None):
                return _open_episode_source(newest_run, tenants, config)
        if tenants:
            raise InputError("--tenant is for stored runs, and this is not one", path)
        return read_transcripts(path)
    # These imports are lazy: transcripts need neither a project nor the run store, and load faster without them.
    return read_stored_episodes(find_stored_run(open_project(config), str(path)), tenants or ())


def _print_utf8(text: str) -> None:
    # The output is often redirected to a file, which must be UTF-8 regardless of the locale.
    echo(text.encode(errors="replace"), nl=False)
