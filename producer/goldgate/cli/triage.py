"""goldgate triage."""

import os
import signal
import sys
from collections import Counter
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import Annotated
lazy import webbrowser

from typer import Option

from goldgate.cli._options import ConfigOption, CorpusOption, TenantsOption
from goldgate.project import format_command, open_run_project
from goldgate_worker.util import format_count
lazy from goldgate.authoring import TriageSession, serve_triage

_KIND_NOUNS = {"draft": "draft", "comment": "unlabelled comment", "pair": "close call"}


def command(
    run: Annotated[
        str | None, Option(help="A stored run: its id, latest or previous.", show_default="the latest whole run")
    ] = None,
    tenant: TenantsOption = None,
    pairs: Annotated[
        Path | None, Option(metavar="FILE", help="The file for decisions on close calls.", show_default="pairs.jsonl")
    ] = None,
    port: Annotated[int, Option(min=0, max=65_535, help="The port on 127.0.0.1; 0 selects a free one.")] = 0,
    no_browser: Annotated[bool, Option("--no-browser", help="Only print the page's URL.")] = False,
    config: ConfigOption = None,
    corpus: CorpusOption = None,
) -> None:
    """Decide drafts, unlabelled comments and the judge's close calls on a local page, one key each."""
    project, run_path = open_run_project(config, corpus, run)
    with TriageSession.open(project, run_path, tenant or (), pairs) as session:
        counts = Counter[str](item.kind for item in session.list_pending_items())
        if not counts:
            print("Nothing to triage: there is no draft, unlabelled comment or close call.")
            return

        def announce_url(url: str) -> None:
            summary = ", ".join(format_count(counts[kind], noun) for kind, noun in _KIND_NOUNS.items())
            print(f"{summary} in {os.path.relpath(project.corpus)}.\nOpen {url}\nPress Ctrl-C to stop.", flush=True)
            if sys.stdout.isatty() and not no_browser:
                # Some browsers' launchers return only when the browser exits.
                Thread(target=webbrowser.open, args=[url], daemon=True).start()

        signal.signal(signal.SIGINT, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            serve_triage(session, port, announce_url)
        print(f"Saved {format_count(session.decision_count, 'decision')}.")
        if session.decision_count and session.run_id:
            print(f"Score the same answers again with: {format_command(project, 'rescore', session.run_id)}")
