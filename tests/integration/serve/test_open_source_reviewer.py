"""From an unmodified open-source reviewer, through a pull request that weakens its instructions, to a red status."""

from tests.integration.serve.deliveries import build_pull_delivery
from tests.integration.serve.stack import ENVIRONMENT, ReviewerRepository, ServerStack
from tests.support.network_namespace import isolate_network
from tests.support.open_source_reviewers import (
    AI_REVIEW_DIRECTORY,
    DEFECT_PATH,
    INSTRUCTIONS_PATH,
    InstructedModel,
    build_environment,
    read_code_block,
    requires_ai_review,
    write_recipe,
)
from tests.support.projects import SQL_DETAIL

WEAKENED_INSTRUCTIONS = "Comment only on naming."


@requires_ai_review
@isolate_network
def test_weakened_instructions_turn_the_status_red_and_the_comment_names_the_lost_finding(tmp_path, redis_executable):
    with InstructedModel() as model:
        environment = ENVIRONMENT | build_environment(model, AI_REVIEW_DIRECTORY)
        repository = ReviewerRepository(tmp_path / "template")
        repository.run_git("init", "--quiet", "--initial-branch=main")
        repository.write(".gitignore", "reports/\n.goldgate/\n")
        gate = {"baseline_trials": 2, "max_trials": 2}
        write_recipe(repository, read_code_block("ai-review", "sh"), "github", gate=gate)
        repository.run("--live", "--update-baseline", "--repeats", 2, exit_code=0, env=environment)
        repository.commit()

        with ServerStack(tmp_path / "stack", redis_executable, repository, model) as stack:
            worker_files = [repository.root / "goldgate.yaml", repository.root / "review.sh"]
            stack.fleet.start_worker(files=worker_files, env=environment, wait=False)
            stack.start_server()
            commit = stack.repository.push("quieter", {INSTRUCTIONS_PATH: WEAKENED_INSTRUCTIONS})
            stack.server.deliver(build_pull_delivery("github", 1, "quieter", commit))

            status = stack.wait_for_final_status("github", commit)
            assert status["state"] == "failure", status
            comment = stack.wait_for_comment("github", 1, "goldgate: regression").text
            assert SQL_DETAIL in comment
            assert DEFECT_PATH in comment
            assert any(WEAKENED_INSTRUCTIONS in request.text for request in model.received)
