"""Test the spans and metrics that a collector receives from real runs, in local and fleet mode."""

import json
import signal
import subprocess
import sys

import pytest

from tests.integration.telemetry.receiver import decode_attributes
from tests.support.fleet import Fleet
from tests.support.projects import build_finding
from tests.support.provider import Provider, Turn
from tests.support.variant_project import VariantProject

RUN_SPAN_NAME = "invoke_workflow goldgate run"
CAPTURE_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
API_KEY = "sk-test-0123456789abcdefghij"


def assert_trial_traces(receiver):
    (run,) = receiver.get_spans(RUN_SPAN_NAME)
    trials = {span.attributes["goldgate.case"]: span for span in receiver.get_spans("trial")}
    assert run.attributes["goldgate.verdict"] == "pass"
    assert len({run.trace_id, trials["search"].trace_id, trials["clean"].trace_id}) == 3
    assert [(trial.parent_id, trial.links) for trial in trials.values()] == [("", [(run.trace_id, run.id)])] * 2
    child_spans = {span.name: span for span in receiver.get_spans() if span.parent_id == trials["search"].id}
    assert child_spans.keys() == {"review", "judge", "score"}
    scores = [child_spans["score"].attributes[f"goldgate.score.{name}"] for name in ("tp", "fp", "fn", "recall")]
    assert scores == [1, 1, 1, 0.5]
    return run, trials["search"]


def test_each_trial_has_a_trace_with_its_scores_linked_to_the_run(two_case_project, receiver):
    assert "collector" not in two_case_project.run("--update-baseline", exit_code=0, env=receiver.env).stderr
    run, _ = assert_trial_traces(receiver)
    assert run.resource["service.name"] == "goldgate"


def test_the_trace_link_propagates_through_the_queue_and_a_draining_worker_flushes(
    two_case_project, receiver, redis_server, tmp_path
):
    with Fleet(redis_server.url, tmp_path / "fleet") as fleet:
        # No scheduled export occurs before the exit, so every received span was flushed.
        worker = fleet.start_worker(env=receiver.env | {"OTEL_BSP_SCHEDULE_DELAY": "600000"})
        fleet.run(two_case_project, "--update-baseline", env=receiver.env).assert_exit_code(0)
        assert receiver.get_spans("trial") == []
        worker.send_signal(signal.SIGTERM)
        worker.assert_exit_code(0)
    run, trial = assert_trial_traces(receiver)
    assert run.resource["service.instance.id"] != trial.resource["service.instance.id"]
    assert receiver.get_metrics()["goldgate.queue.depth"]


def test_an_experiment_exports_its_trials_linked_to_the_command_span(project, provider, receiver):
    variant_project = VariantProject(project, provider)
    variant_project.write_cases(range(2))
    project.run_command("experiment", "--model", "openai:a", "--model", "openai:b", exit_code=0, env=receiver.env)
    (command_span,) = receiver.get_spans("invoke_workflow goldgate experiment")
    trial_links = [trial.links for trial in receiver.get_spans("trial")]
    assert len(trial_links) >= 4
    assert trial_links == [[(command_span.trace_id, command_span.id)]] * len(provider.received)


def run_live(project, receiver, respond, kind="model", **variables):
    with Provider(respond) as provider:
        prices = {"openai:scripted": {"input": 1000, "output": 2000}}
        project.write_config(reviewer=provider.build_endpoint(kind=kind), prices=prices)
        env = receiver.env | {"OPENAI_API_KEY": API_KEY} | variables
        project.run("--live", "--tenant", "payments", "--repeats", 1, "--update-baseline", exit_code=0, env=env)


def respond_with_finding(request):
    return Turn(text=json.dumps({"findings": [build_finding(detail="Quoted from the reply.")]}))


def test_a_model_call_follows_the_semantic_conventions_and_records_tokens_and_cost(two_case_project, receiver):
    run_live(two_case_project, receiver, respond_with_finding)
    (review,), (chat,), usage = (
        receiver.get_spans("review"),
        receiver.get_spans("chat scripted"),
        two_case_project.read_report()["usage"],
    )
    assert (chat.parent_id, chat.kind) == (review.id, "SPAN_KIND_CLIENT")
    assert chat.attributes["gen_ai.provider.name"] == "openai"
    assert chat.attributes["gen_ai.usage.input_tokens"] == usage["input_tokens"] > 0
    metrics = receiver.get_metrics()
    tokens = {
        decode_attributes(point.attributes)["gen_ai.token.type"]: point.sum
        for point in metrics["gen_ai.client.token.usage"]
    }
    assert tokens == {"input": usage["input_tokens"], "output": usage["output_tokens"]}
    assert metrics["goldgate.cost"][0].as_double == pytest.approx((tokens["input"] + 2 * tokens["output"]) / 1000)


def test_an_agent_has_spans_for_model_and_tool_calls_without_tool_output(two_case_project, receiver):
    two_case_project.write("corpus/payments/search/repo/notes.txt", "Only in the fixture.\n")
    turns = iter([Turn(tool_calls=[{"name": "read", "arguments": {"path": "notes.txt"}}])])
    run_live(
        two_case_project, receiver, lambda request: next(turns, None) or respond_with_finding(request), kind="agent"
    )
    (agent,) = (span for span in receiver.get_spans() if span.name.startswith("invoke_agent "))
    child_spans = [span.name for span in receiver.get_spans() if span.parent_id == agent.id]
    assert agent.parent_id == receiver.get_spans("review")[0].id
    assert child_spans == ["chat scripted", "execute_tool read", "chat scripted"]
    assert not any(span.is_error for span in receiver.get_spans())
    assert not receiver.has_received("Only in the fixture.")


@pytest.mark.parametrize("captures_content", [False, True])
def test_code_and_replies_are_exported_only_with_content_capture(two_case_project, receiver, captures_content):
    run_live(
        two_case_project, receiver, respond_with_finding, **({CAPTURE_VARIABLE: "true"} if captures_content else {})
    )
    assert receiver.get_spans("chat scripted")
    assert [receiver.has_received(text) for text in ("+line 42", "Quoted from the reply.", API_KEY)] == [
        captures_content,
        captures_content,
        False,
    ]


def test_the_standard_variables_set_the_parent_service_headers_and_paths(two_case_project, receiver):
    trace_id, span_id = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
    env = receiver.env | {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": f"{receiver.url}/own/traces",
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20abc,Bearer hunter2",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
        "OTEL_SERVICE_NAME": "nightly",
        "TRACEPARENT": f"00-{trace_id}-{span_id}-01",
    }
    stderr = two_case_project.run("--update-baseline", exit_code=0, env=env).stderr
    run, _ = assert_trial_traces(receiver)
    assert (run.trace_id, run.parent_id, run.resource["service.name"]) == (trace_id, span_id, "nightly")
    assert {(request.path, request.headers["Authorization"]) for request in receiver.received} == {
        ("/own/traces", "Bearer abc")
    }
    assert "Part of OTEL_EXPORTER_OTLP_HEADERS is not name=value" in stderr
    assert "hunter2" not in stderr


@pytest.mark.parametrize("variables", [{}, {"OTEL_SERVICE_NAME": "x"}, {"OTEL_SDK_DISABLED": "TRUE"}])
def test_a_run_that_is_not_traced_loads_no_opentelemetry(two_case_project, receiver, variables):
    env = (receiver.env if "OTEL_SDK_DISABLED" in variables else {}) | variables | {"PYTHONPROFILEIMPORTTIME": "1"}
    import_log = two_case_project.run("--update-baseline", exit_code=0, env=env).stderr
    assert "goldgate_worker.telemetry" in import_log
    assert "opentelemetry" not in import_log


def test_the_console_exporter_prints_spans(two_case_project):
    stdout = two_case_project.run("--update-baseline", exit_code=0, env={"OTEL_TRACES_EXPORTER": "console"}).stdout
    assert stdout.count('"name": "trial"') == 2


def test_an_unresponsive_collector_neither_changes_the_verdict_nor_blocks_exit(two_case_project, receiver):
    receiver.get_status_code = lambda path: receiver.stopping.wait()
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url, "OTEL_EXPORTER_OTLP_TIMEOUT": "100000"}
    stderr = two_case_project.run("--update-baseline", exit_code=0, env=env).stderr
    assert [line for line in stderr.splitlines() if not line.endswith(" trials")] == [
        "The OTLP collector did not respond to the export of traces; check OTEL_EXPORTER_OTLP_ENDPOINT.",
        "8 of 8 spans were not delivered to the collector.",
    ]


HOST_PROGRAM = """
import goldgate
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(export.SimpleSpanProcessor(exporter))
goldgate.run(update_baseline=True)
trace.set_tracer_provider(provider)
with trace.get_tracer("host").start_as_current_span("nightly") as nightly:
    goldgate.run()
assert trace.get_tracer_provider() is provider
assert [span.name for span in exporter.get_finished_spans()] == ["nightly"]
print(f"{nightly.get_span_context().span_id:016x}")
"""


def test_a_host_program_keeps_its_own_provider_over_two_runs(two_case_project, configured_receiver):
    process = subprocess.run(
        [sys.executable, "-c", HOST_PROGRAM], cwd=two_case_project.root, capture_output=True, text=True
    )
    assert (process.returncode, process.stderr) == (0, "")
    assert [run.parent_id for run in configured_receiver.get_spans(RUN_SPAN_NAME)] == ["", process.stdout.strip()]
    assert len(configured_receiver.get_spans("trial")) == 4
