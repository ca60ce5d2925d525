"""The `command` reviewer, which runs a program in a temporary checkout."""

import os
import re
import shutil
import sysconfig
from pathlib import Path

from anyio import to_thread

from goldgate_worker.config import ReviewerSettings
from goldgate_worker.domain import Answer, ReviewRequest
from goldgate_worker.reviewers.external.command_inputs import CommandInputs
from goldgate_worker.reviewers.external.exchange import ReviewExchange, open_exchange
from goldgate_worker.reviewers.external.logged_errors import find_logged_error
from goldgate_worker.reviewers.external.process import ProcessResult, run_reviewer_process
from goldgate_worker.reviewers.external.secrets import ReviewerSecrets
from goldgate_worker.reviewers.external.stack_traces import find_final_stack_trace
from goldgate_worker.util import FatalError, ScratchDirectory, TransientError, TrialError, UnusableReplyError

# The variables that any program needs in order to start, on Unix and then on Windows.
_BASE_VARIABLES = (
    *("PATH", "HOME", "LANG", "LC_ALL", "LC_CTYPE", "TMPDIR"),
    *("SYSTEMROOT", "COMSPEC", "PATHEXT", "TEMP", "TMP", "USERPROFILE"),
)
_PLACEHOLDER = re.compile(r"(?<!\$)\{((?:GOLDGATE|RB)_[A-Z_]+)\}")
_EX_TEMPFAIL = 75
"""The exit code for a transient failure, from sysexits.h."""


class CommandReviewer:
    def __init__(self, settings: ReviewerSettings, config_directory: Path) -> None:
        self._settings, self._config_directory = settings, config_directory.absolute()
        self._inherited_environment = {
            name: os.environ[name] for name in (*_BASE_VARIABLES, *settings.env) if name in os.environ
        }
        # A model name is reported in the answer, so it is not treated as a secret.
        secret_names = (name for name in settings.env if name not in _BASE_VARIABLES and not name.endswith("MODEL"))
        self._secrets = ReviewerSecrets(os.environ.get(name, "") for name in secret_names)

    async def review(self, request: ReviewRequest) -> Answer:
        command = self._resolve_command()
        async with open_exchange(request, self._settings, self._secrets, needs_checkout=True) as exchange:
            with ScratchDirectory("request-") as input_directory:
                inputs = CommandInputs(input_directory, exchange)
                variables = await to_thread.run_sync(inputs.write_files)
                argv = [_substitute_placeholders(argument, variables) for argument in command]
                environment = self._inherited_environment | variables
                result = await run_reviewer_process(
                    argv, inputs.checkout, environment, inputs.request_path, exchange.stderr
                )
                return await self._parse_result(result, inputs, exchange)

    async def aclose(self) -> None:
        """Do nothing, because each review releases its own resources."""

    async def _parse_result(self, result: ProcessResult, inputs: CommandInputs, exchange: ReviewExchange) -> Answer:
        """Parse the command's output into an answer, or raise TrialError if the command crashed."""
        stdout = result.stdout.decode(errors="replace")
        stderr_trace = find_final_stack_trace(result.stderr.decode(errors="replace"))
        # A wrapper script may have redirected standard error to standard output.
        trace = stderr_trace or find_final_stack_trace(stdout)
        log = result.stderr if stderr_trace or (result.stderr.strip() and not trace) else result.stdout
        full_log = f"{result.stderr.decode(errors='replace')}\n{stdout}" if exchange.forge else ""
        if exchange.forge and not result.stderr.strip():
            # With a fake forge, standard output is only a log, and some reviewers write all of their log there.
            exchange.stderr += result.stdout
        # Unparsable output is an unusable reply, unless the program crashed.
        has_crashed = result.exit_code or (trace and trace.proves_crash(has_explicit_result=False))
        try:
            answer = await exchange.parse_answer(inputs.read_findings_file() or stdout, inputs.read_usage_file())
        except TrialError as error:
            if has_crashed and exchange.forge:
                if not result.exit_code:
                    _check_logged_errors(full_log, exchange, only_model_failures=False)
                raise _build_crash_error(result.exit_code, log, exchange) from error
            raise
        except UnusableReplyError as error:
            if has_crashed:
                raise _build_crash_error(result.exit_code, log, exchange) from error
            raise
        if result.exit_code:
            # Both a linter with findings and a crash exit 1. The findings and the stack trace distinguish them.
            if trace and trace.is_uncaught and exchange.is_incremental:
                raise _build_crash_error(result.exit_code, log, exchange)
            if not (answer.findings and result.exit_code in self._settings.exit_codes):
                raise _build_crash_error(result.exit_code, log, exchange, len(answer.findings))
        elif not exchange.has_review_evidence:
            has_explicit_result = exchange.has_explicit_result()
            if trace and trace.proves_crash(has_explicit_result=has_explicit_result):
                raise _build_crash_error(result.exit_code, log, exchange)
            if exchange.forge:
                # A command that stated a result, or its recovery, may have survived any error but a failed model call.
                _check_logged_errors(full_log, exchange, only_model_failures=has_explicit_result or bool(trace))
        return answer

    def _resolve_command(self) -> list[str]:
        if not self._settings.command:
            raise FatalError("reviewer.kind is command, and reviewer.command is not set")
        executable, *arguments = (
            argument.replace("{root}", str(self._config_directory)) for argument in self._settings.command
        )
        return [self._resolve_executable(executable), *map(self._resolve_argument, arguments)]

    def _resolve_executable(self, name: str) -> str:
        """Resolve the executable `name` on PATH or in the config directory.

        The checkout is never searched, so that the pull request cannot replace its reviewer.
        """
        # A tool installed beside goldgate is found even if their environment is not activated.
        search_path = os.pathsep.join(
            [self._inherited_environment.get("PATH", os.defpath), sysconfig.get_path("scripts")]
        )
        if Path(name).name == name and (executable_path := shutil.which(name, path=search_path)):
            return str(Path(executable_path).absolute())
        if os.path.isfile(local_path := self._config_directory / os.path.expanduser(name)):  # noqa: PTH111, PTH113
            return str(local_path)
        hint = "; give each argument as its own item of the list" if " " in name else ""
        raise FatalError(f"reviewer.command: {name} is neither on PATH nor in the config's directory{hint}")

    def _resolve_argument(self, argument: str) -> str:
        """Make `argument` an absolute path if it names a file in the config directory.

        A directory, such as `.`, stays relative to the checkout.
        """
        option, separator, value = argument.partition("=") if argument.startswith("--") else ("", "", argument)
        # Unlike Path.is_file, this accepts an argument that is too long to be a file name, such as an inline script.
        is_local_file = os.path.isfile(self._config_directory / value)  # noqa: PTH113
        return f"{option}{separator}{self._config_directory / value}" if is_local_file else argument


def _check_logged_errors(log: str, exchange: ReviewExchange, *, only_model_failures: bool) -> None:
    """Raise TrialError if `log` shows that a command which exited 0 and posted no finding did not review."""
    quoted_text = exchange.request.diff + exchange.request.prompt
    if line := find_logged_error(log, quoted_text, only_model_failures=only_model_failures):
        excerpt = exchange.secrets.format_excerpt(line.encode(errors="replace"))
        raise TrialError(f"the command exited 0 with no findings, and logged an error: {excerpt}")


def _build_crash_error(exit_code: int, log: bytes, exchange: ReviewExchange, finding_count: int = 0) -> TrialError:
    exit_description = f"was ended by signal {-exit_code}" if exit_code < 0 else f"exited {exit_code}"
    if exit_code == 0:
        exit_description += " with no findings, and its log ends in a stack trace"
    elif finding_count and exit_code > 0:
        exit_description += " with findings (if that is a complete review, add the code to reviewer.exit_codes)"
    excerpt = exchange.secrets.format_excerpt(log, from_end=True) or "it printed nothing"
    return (TransientError if exit_code == _EX_TEMPFAIL else TrialError)(f"the command {exit_description}: {excerpt}")


def _substitute_placeholders(argument: str, variables: dict[str, str]) -> str:
    """Substitute placeholders such as `{GOLDGATE_DIFF}`, which replace `$GOLDGATE_DIFF` since no shell is used."""
    for name in _PLACEHOLDER.findall(argument):
        if name not in variables:
            raise FatalError(f"reviewer.command: {{{name}}} has no value with these settings")
    return _PLACEHOLDER.sub(lambda match: variables[match[1]], argument)
