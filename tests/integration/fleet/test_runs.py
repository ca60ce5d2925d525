"""Detached runs and the `goldgate runs` commands."""

import json

import goldgate
from tests.support.fleet import QUEUE
from tests.support.projects import Project, build_finding, build_label
from tests.support.provider import Provider, Turn
from tests.support.servers import wait_until

RECORD_BASELINE_FLAGS = ("--live", "--update-baseline", "--repeats", 1)


def submit_detached_run(fleet, project, *arguments):
    return project.run("--redis", fleet.url, "--detach", *arguments, exit_code=0).stdout.strip()


def invoke_runs_command(fleet, project, *arguments, exit_code):
    return project.run_command("runs", *arguments, exit_code=exit_code, env={"GOLDGATE_REDIS_URL": fleet.url})


def get_ttl_states(fleet):
    """Return the set of "has a TTL" values over all run keys and job keys."""
    return {fleet.redis.ttl(key) > 0 for key in fleet.redis.keys("goldgate:run:*") + fleet.redis.keys("arq:job:*")}


def test_a_detached_run_can_be_fetched_into_any_project_and_expires_only_afterwards(fleet, project, tmp_path):
    project.write_case("shop/search", [build_label()], [build_finding()])
    project.run("--update-baseline", exit_code=0)
    project.write_mock("shop/search", [])
    run_id = submit_detached_run(fleet, project)
    other_project = Project(tmp_path / "elsewhere")

    listing = json.loads(invoke_runs_command(fleet, other_project, "list", "--json", exit_code=0).stdout)
    assert (listing["depth"], listing["workers"]) == (1, 0)
    assert [(run["run_id"], run["state"]) for run in listing["runs"]] == [(run_id, "running")]
    assert "has not finished" in invoke_runs_command(fleet, other_project, "fetch", run_id, exit_code=2).stderr
    assert get_ttl_states(fleet) == {False}
    fleet.start_worker()
    wait_until(lambda: fleet.get_status_field("state") == "finished")
    assert get_ttl_states(fleet) == {False}

    assert "search" in invoke_runs_command(fleet, other_project, "fetch", run_id[:-2], exit_code=1).stdout

    assert other_project.read_report()["run_id"] == run_id
    assert (other_project.root / "reports/report.html").is_file()
    assert get_ttl_states(fleet) == {True}
    stored_listing = other_project.run_command("runs", "list", exit_code=0).stdout
    assert run_id in stored_listing and "regression" in stored_listing


def test_editing_files_after_submission_does_not_affect_the_run(fleet, project):
    project.write_case("shop/search", [build_label()], [build_finding()])
    submit_detached_run(fleet, project, "--update-baseline")
    project.write_mock("shop/search", [])
    fleet.start_worker()

    invoke_runs_command(fleet, project, "watch", "latest", exit_code=0)

    assert project.read_report()["tenants"]["shop"]["totals"]["tp"] == 1
    assert (project.root / "baselines/shop.json").is_file()


def test_refetching_an_old_run_does_not_overwrite_a_newer_baseline(fleet, project):
    project.write_case("shop/search", [build_label()], [build_finding(line=1)])
    fleet.start_worker()
    project.run("--redis", fleet.url, "--update-baseline", exit_code=0)
    project.write_mock("shop/search", [build_finding()])
    project.run("--update-baseline", exit_code=0)
    newer_baseline = (project.root / "baselines/shop.json").read_bytes()

    invoke_runs_command(fleet, project, "fetch", "latest", exit_code=0)

    assert (project.root / "baselines/shop.json").read_bytes() == newer_baseline


def test_cancel_aborts_in_flight_calls_keeps_finished_trials_and_is_resumable(fleet, controller):
    controller.write_cases("a", "paused-1", "paused-2", "paused-3")
    fleet.start_worker("--concurrency", 2, files=controller.worker_files)
    producer = fleet.run(controller.project, *RECORD_BASELINE_FLAGS)
    controller.wait_for_calls(3)

    assert "Cancelled" in invoke_runs_command(fleet, controller.project, "cancel", "latest", exit_code=0).stdout

    producer.assert_exit_code(3)
    assert controller.read_tenant_report()["errors"] == {"the run was cancelled": ["paused-1", "paused-2", "paused-3"]}
    wait_until(lambda: controller.count_cancelled_calls() == 2, description="the worker to cancel its calls")
    assert not fleet.redis.exists(QUEUE.running)
    assert (fleet.get_queue_depth(), len(controller.read_call_log())) == (0, 3)
    controller.set_flag("release")
    fleet.run(controller.project, *RECORD_BASELINE_FLAGS, "--resume").assert_exit_code(0)
    assert (controller.count_calls()["a"], controller.read_tenant_report()["totals"]["tp"]) == (1, 4)


def test_resuming_an_active_run_retries_its_errored_trials(fleet, controller):
    controller.write_cases("broken", "paused")
    controller.set_flag("fail-broken")
    fleet.start_worker(files=controller.worker_files)
    submit_detached_run(fleet, controller.project, *RECORD_BASELINE_FLAGS)
    wait_until(lambda: fleet.get_status_field("errored") == "1")
    controller.clear_flag("fail-broken")

    producer = fleet.run(controller.project, *RECORD_BASELINE_FLAGS, "--resume")
    producer.wait_for_output("Resuming")
    controller.set_flag("release")

    producer.assert_exit_code(0)
    assert controller.count_calls() == {"broken": 2, "paused": 1}


def test_invalid_requests_report_their_cause(fleet, project):
    project.write_case("shop/search", [build_label()], [build_finding()])

    assert "needs --redis" in project.run("--detach", exit_code=2).stderr
    assert "has no run 'latest'" in invoke_runs_command(fleet, project, "watch", "latest", exit_code=2).stderr


def test_a_partial_run_with_overrides_is_listed_and_watched_by_name_and_a_prompt_is_evaluated(fleet, project):
    for name in ("search", "other"):
        project.write_case(f"shop/{name}", [build_label()])
    project.write("other.md", "Another prompt.")
    with Provider(lambda _: Turn(findings=[build_finding()])) as provider:
        config = project.write_config(reviewer=provider.build_endpoint())
        submit_detached_run(fleet, project, "--live", "--case", "shop/search", "--prompt", "other.md", "--name", "try")
        assert (
            "running (partial)  try   prompt other.md"
            in invoke_runs_command(fleet, project, "list", exit_code=0).stdout
        )
        fleet.start_worker("--config", config)
        output = invoke_runs_command(fleet, project, "watch", "try", exit_code=2).stdout
        assert "partial run (shop/search) with prompt other.md" in output
        assert (
            goldgate.evaluate_prompt("A third prompt.", cases="shop/other", redis=fleet.url, config=config).score == 1
        )
    assert [received.prompt.partition(".")[0] for received in provider.received] == ["Another prompt", "A third prompt"]
