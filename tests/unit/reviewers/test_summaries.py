"""Findings inside summary comments: layouts, reference forms, repeats, limits and running time."""

import hashlib
import json
import sys
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate_worker.domain import MAX_FINDINGS, Finding, parse_diff
from goldgate_worker.reviewers.formats import parse_findings_as
from goldgate_worker.reviewers.summaries.document import MAX_NESTING_DEPTH
from goldgate_worker.reviewers.summaries.paths import PathIndex
from goldgate_worker.reviewers.summaries.review import MAX_SUMMARY_CHARACTERS, PostedReview, read_review
from goldgate_worker.util.errors import UnusableReplyError
from tests.support.projects import SQL_DETAIL, build_new_file_diff

CHANGED_PATHS = ["app/orders.py", "web/[id]/page.tsx", "Makefile", "src/größe_test.go"]
FILES = parse_diff("".join(build_new_file_diff(path, lines=1) for path in CHANGED_PATHS))
HEAD_PATHS = {*CHANGED_PATHS, "docs/a b.md", "lib/orders.py", "a/util.py", "b/util.py"}
PROJECT_URL = "https://forge.example/example/repository"


def read_comments(*comments, **options):
    findings = [Finding(detail=comment) if isinstance(comment, str) else comment for comment in comments]
    return read_review(PostedReview(findings), PathIndex(FILES, HEAD_PATHS, "example/repository"), **options)


def read_locations(*comments):
    return [(finding.file, finding.line_range) for finding in read_comments(*comments).findings]


def build_diff_url(path, first, last):
    return f"{PROJECT_URL}/pull/1/files#diff-{hashlib.sha256(path.encode()).hexdigest()}R{first}-R{last}"


REFERENCE_FORMS = [
    lambda path, first, last: f"`{path}:{first}-{last}`",
    lambda path, first, last: f"`{path}` (lines {first}–{last})",
    lambda path, first, last: f"<code>{path}#L{first}-L{last}</code>",
    lambda path, first, last: f"[view]({build_diff_url(path, first, last)})",
    lambda path, first, last: f"<a href='{build_diff_url(path, first, last)}'>link</a>",
    lambda path, first, last: f"{PROJECT_URL}/blob/{'a' * 40}/{quote(path)}#L{first}C2-L{last}C9",
    lambda path, first, last: f"[see]({PROJECT_URL}/-/blob/topic/x/{quote(path)}?ref_type=heads#L{first}-{last})",
    lambda path, first, last: f"[code]({PROJECT_URL}/_git/r?path=/{quote(path)}&line={first}&lineEnd={last})",
]
# Each layout is a prefix, the template of one finding, and a suffix.
LAYOUTS = [
    ("", "- {reference}: {text}\n", ""),
    ("", "1. {text} ({reference})\n", ""),
    ("", "1. {text}\n\n{reference}\n\n", "Thank you."),
    ("", "{text}\n\n{reference}\n\n", ""),
    ("", "{reference}\n\n{text}\n\n", ""),
    ("", "{reference} {text}\n", ""),
    ("", "### Defect {number}\n{reference}\n\n{text}\n\n```\nlib/orders.py:9\n```\n", ""),
    ("", "**Defect {number}**\n- **Location:** {reference}\n- **Problem:** {text}\n\n", ""),
    ("| Severity | Where | Issue |\n|---|---|---|\n", "| High | {reference} | {text} |\n", ""),
    ("", "<details><summary>{text}</summary>\n\n{reference}\n\nCalled from lib/orders.py:9.\n</details>\n\n", ""),
    ("<table>", "<tr><td>Bug</td><td>\n\n{text}<br>{reference}\n\n</td></tr>\n", "</table>"),
    ("<ul>", "<li>\n\n{reference} {text}\n\n", "</ul>"),
]
WALKTHROUGH = """\
# Review by Bot
It took 12:30 on localhost:8080, see https://example.com:443/a.py:1.

## Walkthrough
- app/orders.py:1-9 adds a search

| File | Summary |
|---|---|
| app/orders.py:1 | Adds a search |

<!-- app/orders.py:2 hidden state -->
## Findings

"""


@settings(max_examples=300)
@given(
    st.sampled_from(LAYOUTS),
    st.lists(
        st.tuples(
            st.sampled_from(REFERENCE_FORMS), st.sampled_from([*CHANGED_PATHS, "docs/a b.md"]), st.integers(0, 5)
        ),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from(["", WALKTHROUGH]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_each_rendered_finding_is_recovered_with_its_own_text(layout, items, preamble, newline):
    prefix, template, suffix = layout
    locations = [(path, (10 * number, 10 * number + length)) for number, (_, path, length) in enumerate(items, 1)]
    body = "".join(
        template.format(reference=form(path, *lines), text=f"Token{number}x leaks a List<String>.", number=number)
        for number, ((form, _, _), (path, lines)) in enumerate(zip(items, locations, strict=True))
    )
    findings = read_comments((preamble + prefix + body + suffix).replace("\n", newline)).findings
    assert [(finding.file, finding.line_range) for finding in findings] == locations
    for number, finding in enumerate(findings):
        assert f"Token{number}x leaks a List<String>." in finding.detail
        assert finding.detail.count("Token") == 1
        assert "search" not in finding.detail


FRAGMENTS = [
    *("<details>", "</details>", "<summary>", "</summary>", "<table><tr>", "<td>", "</tr>", "<li>", "<h2>", "</h2>"),
    *("<a href='app/orders.py#L0'>", "</a>", "<!--", "-->", "<script>", "~~", "**", "`", "```", "\n", "\n\n", "- "),
    *("| Line |", "|---|", "> ", "# ", "---", "[", "](", ")", "&#0;", "&#xD800;", "http://[", " ", "Leaks memory"),
    *("app/orders.py", ":3", ":999999999", "-1", "Line 7", build_diff_url("absent.py", 2, 1)),
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=30))
def test_malformed_markup_yields_only_storable_findings(fragments):
    for finding in read_comments("".join(fragments)).findings:
        assert Finding.model_validate_json(finding.model_dump_json()) == finding
        assert finding.end_line is None or finding.line < finding.end_line


@pytest.mark.parametrize(
    ("comment", "expected"),
    [
        ("Leak in orders.py:3.", [("app/orders.py", (3, 3))]),
        ("Leak on line 3 of `lib/orders.py`.", [("lib/orders.py", (3, 3))]),
        ("/build/repo/app/orders.py:3:14: leak", [("app/orders.py", (3, 3))]),
        ("Leak in app/invented.py:3", [("app/invented.py", (3, 3))]),
        ("Leak in util.py:3", [(None, None)]),
        ("Leak, as in https://forge.example/other/library/blob/main/x.py#L3", [(None, None)]),
        (f"[Leak]({build_diff_url('invented.py', 1, 2)})", [(None, None)]),
        (
            f"[Leak]({PROJECT_URL}/-/merge_requests/1/diffs#{hashlib.sha1(b'Makefile').hexdigest()}_2_4)",
            [("Makefile", (4, 4))],
        ),
        (f"[Leak]({PROJECT_URL}/_git/r?path=/Makefile&line=2&lineEnd=4&lineEndColumn=1)", [("Makefile", (2, 3))]),
        (f"# Review\n[**Leak**]({PROJECT_URL}/_git/r?_a=files&path=/Makefile)\n\nNever freed.", [("Makefile", None)]),
        (f"# Review\n- [Makefile]({PROJECT_URL}/blob/main/Makefile): a new target", []),
        ("| File | Line | Issue |\n|-|-|-|\n| `Makefile` | 4-5 | Leak |", [("Makefile", (4, 5))]),
        ("### Makefile (2)\n`4-5`: **Leak**\n\nLine 9: race", [("Makefile", (4, 5)), ("Makefile", (9, 9))]),
        ("### Leak\n**File:** app/orders.py\n**Line:** 7\n\nNever freed.", [("app/orders.py", (7, 7))]),
        ("# Review\n- ~~Makefile:1 leak~~\n- Makefile:2: Looks good.\n\n**Strengths**\n- Makefile:3 is tidy", []),
        ("- <script> in Makefile:1\n- Makefile:2 leaks", [("Makefile", (1, 1)), ("Makefile", (2, 2))]),
    ],
)
def test_reference_forms(comment, expected):
    assert read_locations(comment) == expected


@pytest.mark.parametrize(
    "comment",
    [
        "Reviewing...",
        "Preparing suggestions...",
        "LGTM!",
        "No issues found.",
        "## Reviewer Guide\n\n<table><tr><td>No tests</td></tr></table>",
        "Search is now possible.\n\n#bot-summary",
        "This PR adds a search by name.",
        "I reviewed the changes and left 2 comments.",
        "<!-- state -->",
    ],
)
def test_a_summary_or_progress_message_counts_only_on_request(comment):
    assert read_comments(comment).findings == []
    assert read_comments(comment, counts_summaries=True).findings == [Finding(detail=comment)]


@pytest.mark.parametrize(
    "comment",
    [
        "No tests",
        "This PR introduces a SQL injection.",
        "### Missing migration\nThe column does not exist.",
        "The worker failed to generate a token, and nothing handles that.",
        "No bounds check guards the index, which causes problems.",
    ],
)
def test_a_general_comment_that_reports_a_defect_is_a_finding(comment):
    assert read_comments(comment).findings == [Finding(detail=comment)]


def test_a_repeat_needs_overlapping_lines_and_shared_words():
    inline = Finding(file="app/orders.py", line=3, detail=SQL_DETAIL)
    summary = """\
- app/orders.py:2-4: SQL injection through the customer name
- app/orders.py:3: Every call opens another database connection
- app/orders.py:30: SQL injection through the customer name"""
    assert read_locations(inline, summary, summary) == [
        ("app/orders.py", (3, 3)),
        ("app/orders.py", (3, 3)),
        ("app/orders.py", (30, 30)),
    ]
    assert read_comments(inline, summary).findings[0] == inline


def test_real_findings_are_rarely_mistaken_for_a_summary_or_for_praise(public_data):
    candidates = json.loads(next(public_data.glob("martian/results/*/candidates.json")).read_bytes())
    samples = json.loads((public_data / "aacr/dataset/positive_samples.json").read_bytes())
    texts = [item["text"] for by_tool in candidates.values() for items in by_tool.values() for item in items]
    texts += [comment["note"] for sample in samples for comment in sample["comments"]]
    assert len(texts) > 3_000
    assert sum(not read_comments(text).findings for text in texts) <= 3
    assert [text for text in texts if not read_comments(f"Makefile:1: {text}").findings] == []


def test_real_line_comments_are_unchanged_by_summary_reading(public_data):
    for format_name, pattern in (("github", "*comments.json"), ("gitlab", "*.json"), ("azure", "*threads*.json")):
        for path in (public_data / "findings" / format_name).glob(pattern):
            document = json.loads(path.read_bytes())
            text = json.dumps(
                document.get("responses", {}).get("200", {}).get("body", document)
                if isinstance(document, dict)
                else document
            )
            comments = parse_findings_as(format_name, text)
            findings = read_comments(*comments, counts_summaries=True).findings
            assert sorted(findings, key=Finding.get_sort_key) == sorted(comments, key=Finding.get_sort_key)


@pytest.mark.parametrize(
    ("comments", "message_pattern"),
    [
        (["x" * (MAX_SUMMARY_CHARACTERS // 2 + 1)] * 2, "limit of 1,000,000 characters"),
        (["<details>" * (MAX_NESTING_DEPTH + 1)], "limit of 100 levels"),
        ([Finding(file="a", detail="Leak")] * MAX_FINDINGS + ["Makefile:1: leak"], "limit of 10,000 findings"),
    ],
    ids=range(3),
)
def test_a_review_past_a_limit_is_unusable(comments, message_pattern):
    with pytest.raises(UnusableReplyError, match=message_pattern):
        read_comments(*comments)


def count_function_calls(comment):
    """Count the calls of Python and C functions, which unlike time does not depend on the machine's load."""
    call_count = 0

    def count_call(*_):
        nonlocal call_count
        call_count += 1

    previous_profiler = sys.getprofile()
    sys.setprofile(count_call)
    try:
        read_comments(comment)
    finally:
        sys.setprofile(previous_profiler)
    return call_count


@pytest.mark.parametrize(
    "unit",
    [
        "- Makefile:{0}: leak {0}\n",
        "Makefile:1: leak of word{0}\n",
        "Leak {0}\n\nMakefile:{0}\n\n",
        "[a](app/orders.py#L{0}) ",
        "<a href='",
        "[",
        "</li>",
    ],
)
def test_the_work_grows_linearly(unit):
    small_count, large_count = (
        count_function_calls("".join(unit.format(number) for number in range(1, size))) for size in (150, 600)
    )
    assert large_count < 5 * small_count
