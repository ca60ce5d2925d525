"""The documented recipe for ai-review, with the unmodified program. benchmarks/reviewers.py runs the other recipes."""

from tests.support.network_namespace import isolate_network
from tests.support.open_source_reviewers import (
    AI_REVIEW_DIRECTORY,
    InstructedModel,
    build_environment,
    check_correct_review,
    check_rejected_key,
    read_code_block,
    requires_ai_review,
    write_recipe,
)


@requires_ai_review
@isolate_network
def test_ai_review_scores_a_hit_on_each_forge_and_has_no_result_after_a_401(project):
    with InstructedModel() as model:
        environment = build_environment(model, AI_REVIEW_DIRECTORY)
        for forge in ("azure", "gitlab", "github"):
            write_recipe(project, read_code_block("ai-review", "sh"), forge)
            check_correct_review(project, environment)
        # Its own reply format is not contradicted by goldgate's.
        assert not any("Reply format" in request.text for request in model.received)
        assert "exited 0 with no findings" in " ".join(check_rejected_key(project, environment).split())
