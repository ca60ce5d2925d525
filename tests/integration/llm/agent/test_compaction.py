"""Tests of the agent loop's context compaction."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from goldgate_worker.config.caps import Caps
from goldgate_worker.llm.agent import conversation as conversation_module
from goldgate_worker.llm.agent.compaction import TRUNCATION_MARKER, compact_turns, compute_compaction_threshold
from goldgate_worker.llm.agent.conversation import Conversation
from goldgate_worker.llm.chat import Message, ToolUse
from tests.support.agent_project import MATCHING_TURN, build_tool_turn, is_final_request, respond_in_order
from tests.support.provider import Turn

UNLIMITED_CAPS = dict.fromkeys(Caps.model_fields, -1)
READ_LONG_FILE_TURN = build_tool_turn("read", path="long.txt")
FILLER_LINE = "filler filler filler\n"
RELEVANT_LINE = "orders.escaping = None"


@pytest.fixture(autouse=True)
def long_file(request):
    if "agent" in request.fixturenames:
        request.getfixturevalue("agent").write_file(
            "long.txt", FILLER_LINE * 50 + f"{RELEVANT_LINE}\n" + FILLER_LINE * 5_000
        )


def estimate_request_tokens(received):
    return len(received.text) // 4


@pytest.mark.parametrize(
    ("total_cap", "input_cap", "window", "expected_threshold"),
    [
        (200_000, 50_000, None, 180_000),
        (-1, 50_000, None, 45_000),
        (200_000, -1, 8_000, 7_200),
        (10_000, -1, 200_000, 9_000),
        (-1, -1, 8_000, 7_200),
        (-1, -1, None, None),
        (-1, -1, 0, None),
    ],
)
def test_the_threshold_is_90_percent_of_the_limit_and_never_0(total_cap, input_cap, window, expected_threshold):
    assert (
        compute_compaction_threshold(Caps(total_token_cap=total_cap, input_token_cap=input_cap), window)
        == expected_threshold
    )


def test_unlimited_caps_never_compact_and_the_loop_reaches_its_answer(agent, provider):
    provider.respond = respond_in_order(*[READ_LONG_FILE_TURN] * 22, MATCHING_TURN)
    assert len(agent.run_trial(caps=UNLIMITED_CAPS).answer.findings) == 1
    assert len(provider.received) == 23 and TRUNCATION_MARKER not in provider.received[-1].text


def test_cumulative_usage_of_90_percent_of_a_cap_does_not_compact(agent, provider):
    provider.respond = lambda received: (
        MATCHING_TURN if is_final_request(received) else build_tool_turn("read", path="long.txt", end_line=10)
    )
    trial = agent.run_trial(caps=UNLIMITED_CAPS | {"input_token_cap": "40k"})
    assert trial.reviewer_usage.input_tokens > 36_000 and trial.answer.findings
    assert all(TRUNCATION_MARKER not in received.text for received in provider.received)


def test_compaction_keeps_the_task_the_assistant_text_and_relevant_lines(agent, provider, model):
    first_turn = Turn(text="I suspect the query.", tool_calls=READ_LONG_FILE_TURN.tool_calls)
    provider.respond = respond_in_order(
        first_turn, *[build_tool_turn("read", path="long.txt", start_line=100)] * 10, MATCHING_TURN
    )
    assert len(agent.run_trial(model=model, context_window="8k").answer.findings) == 1
    sizes = [estimate_request_tokens(received) for received in provider.received]
    size_decreases = [after < before for before, after in pairwise(sizes)]
    assert sum(size_decreases) >= 2 and (True, True) not in pairwise(size_decreases)
    assert all(estimate_request_tokens(received) + received.max_tokens <= 8_000 for received in provider.received)
    last_request = provider.received[-1]
    assert last_request.prompt == provider.received[0].prompt
    assert "I suspect the query." in last_request.text and f"51\t{RELEVANT_LINE}" in last_request.text


def test_compaction_does_not_reduce_cumulative_usage(agent, provider):
    provider.respond = lambda received: READ_LONG_FILE_TURN
    trial = agent.run_trial(context_window="8k", caps=UNLIMITED_CAPS | {"total_token_cap": "60k"})
    assert any(TRUNCATION_MARKER in received.text for received in provider.received[:-3])
    assert "total_token_cap (60,000)" in trial.answer.unusable
    assert trial.reviewer_usage.input_tokens + trial.reviewer_usage.output_tokens <= 60_000


def test_a_context_overflow_is_compacted_and_retried(agent, provider):
    turns = respond_in_order(*[READ_LONG_FILE_TURN] * 6, MATCHING_TURN)
    overflow = Turn(status=400, text="The request exceeds the context size.")
    provider.respond = lambda received: overflow if estimate_request_tokens(received) > 10_000 else turns(received)
    assert len(agent.run_trial().answer.findings) == 1
    rejected_request, retried_request = next(
        pair for pair in pairwise(provider.received) if estimate_request_tokens(pair[0]) > 10_000
    )
    assert (
        retried_request.turn_index == rejected_request.turn_index and estimate_request_tokens(retried_request) < 7_000
    )


def test_a_server_that_rejects_every_size_ends_the_loop(agent, provider):
    provider.respond = respond_in_order(
        READ_LONG_FILE_TURN, Turn(status=400, text="The request exceeds the context size.")
    )
    assert "does not fit the server's context size" in agent.run_trial().error


def test_a_task_that_fills_the_window_is_answered_without_tools(agent, provider):
    provider.respond = lambda received: MATCHING_TURN if is_final_request(received) else READ_LONG_FILE_TURN
    assert len(agent.run_trial(context_window=1_000).answer.findings) == 1
    assert len(provider.received) == 1


@given(st.lists(st.lists(st.integers(0, 1_500), min_size=1, max_size=4), max_size=40), st.integers(1_000, 9_000))
def test_a_conversation_stays_under_its_threshold_and_is_never_compacted_on_consecutive_turns(turns, threshold):
    task = [Message("user", "Review this. " * 40)]
    conversation, compacted_turn_indexes = Conversation(task, (), threshold), []

    def record_compaction(*arguments):
        compacted_turn_indexes.append(turn_index)
        return compact_turns(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conversation_module, "compact_turns", record_compaction)
        for turn_index, line_counts in enumerate(turns):
            tool_uses = [ToolUse(f"{turn_index}.{index}", "read", "{}") for index in range(len(line_counts))]
            outputs = [
                Message("tool", "a row\n" * line_count, (), tool_use.id)
                for tool_use, line_count in zip(tool_uses, line_counts, strict=True)
            ]
            conversation.add_turn([Message("assistant", "", tool_uses), *outputs])
            should_compact = conversation.token_count >= threshold and turn_index - 1 not in compacted_turn_indexes
            conversation.compact_if_needed()
            messages = conversation.messages
            assert (
                (turn_index in compacted_turn_indexes) == should_compact
                and conversation.token_count < threshold
                and messages[0] == task[0]
            )
            tool_use_ids = [tool_use.id for message in messages for tool_use in message.tool_uses]
            assert tool_use_ids == [message.tool_use_id for message in messages if message.role == "tool"]
