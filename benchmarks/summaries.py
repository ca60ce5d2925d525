"""Read the real comments of the Martian code review benchmark, and compare the counts with those that each bot states.

python -m benchmarks.summaries CHECKOUT/offline/results/benchmark_data.json [--show TOOL]
"""

import argparse
import json
import re
import time
from collections import Counter, defaultdict
from pathlib import Path

from goldgate_worker.domain import FileDiff, Finding
from goldgate_worker.reviewers.summaries.document import parse_document
from goldgate_worker.reviewers.summaries.extraction import extract_findings
from goldgate_worker.reviewers.summaries.paths import PathIndex
from goldgate_worker.reviewers.summaries.review import PostedReview, read_review

# A bot's own count of the findings in its summary: the sum of the numbers that match, or else the number of matches.
COUNT_PATTERNS = {
    "claude": r"\A### Code review\s+Found (\d+) issues?",
    "codeant-v3": r"(?m)^#### \d+\. ",
    "coderabbit": r"(?:Nitpick|Outside diff range|Duplicate|Minor|Major) comments \((\d+)\)",
    "copilot": r"Comments suppressed due to low confidence \((\d+)\)",
    "gitar": r"resolved / (\d+) findings",
    "gitar-v2": r"resolved / (\d+) findings",
    "mra-max": r"(?m)^### \S+ (?:Critical|High|Medium|Low): ",
    "qodo": r"<a href='[^']*#diff-",
    "qodo-v2": r"<summary> +\d+\. ",
    "qodo-extended-v2": r"<summary> +\d+\. ",
}
# Trigger commands are posted by the benchmark's operator.
TRIGGER_COMMAND = re.compile(r"\s*(?:[@/].{0,60}|\w+ review)\s*", re.IGNORECASE)
PATH = re.compile(r"(?<![\w./-])(?:[\w.\[\]-]+/)+[\w.\[\]-]*\w\.[a-z]{1,10}\b")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", help="print the findings of this tool")
    arguments = parser.parse_args()
    counts_by_tool: dict[str, Counter] = defaultdict(Counter)
    start_time = time.process_time()
    for pull_request in json.loads(arguments.data.read_bytes()).values():
        paths = _build_path_index(pull_request)
        for review in pull_request["reviews"]:
            if arguments.show in (None, review["tool"]):
                counts_by_tool[review["tool"]] += _count_review(review, paths, is_shown=bool(arguments.show))
    columns = ("comments", "extracted", "repeated", "unlocated", "failed", "stating", "exact", "stated", "found")
    print(f"{'':22}", *(f"{column:>9}" for column in columns))
    for tool, counts in [*sorted(counts_by_tool.items()), ("total", sum(counts_by_tool.values(), Counter()))]:
        print(f"{tool:22}", *(f"{counts[column]:9}" for column in columns))
    print(f"{time.process_time() - start_time:.0f} CPU seconds")


def _build_path_index(pull_request: dict) -> PathIndex:
    """Approximate the changed files, which the data lacks, by the paths that any tool commented on or spelled out."""
    comments = [comment for review in pull_request["reviews"] for comment in review["review_comments"]]
    paths = {comment["path"] for comment in comments if comment["path"]}
    for comment in comments:
        paths.update(path for path in PATH.findall(comment["body"]) if "..." not in path and "[" not in path[0])
    return PathIndex([FileDiff(path, path) for path in paths])


def _count_review(review: dict, paths: PathIndex, *, is_shown: bool) -> Counter:
    comments = [
        Finding(detail=comment["body"], file=comment["path"], line=comment["line"] or None)
        for comment in review["review_comments"]
        if comment["body"].strip() and not TRIGGER_COMMAND.fullmatch(comment["body"])
    ]
    general_texts = [comment.detail for comment in comments if not comment.file]
    counts = Counter(comments=len(general_texts))
    for text in general_texts:
        findings = extract_findings(parse_document(text), paths)
        counts["extracted"] += len(findings)
        matches = re.findall(COUNT_PATTERNS.get(review["tool"], "(?!)"), text)
        stated_count = sum(int(match) if match.isdigit() else 1 for match in matches)
        if stated_count:
            counts.update(stating=1, exact=stated_count == len(findings), stated=stated_count, found=len(findings))
        if is_shown and (findings or stated_count):
            print(f"{review['pr_url']}: {stated_count} stated, {len(findings)} found")
            print(*(f"  {item.file}:{item.line} {item.detail[:120]!r}" for item in findings), sep="\n")
    outcome = read_review(PostedReview(comments), paths)
    counts["unlocated"] = sum(finding.detail in general_texts and not finding.file for finding in outcome.findings)
    counts["failed"] = bool(outcome.failure and not outcome.findings)
    added_count = len(outcome.findings) - (len(comments) - len(general_texts)) - counts["unlocated"]
    counts["repeated"] = counts["extracted"] - added_count
    return counts


if __name__ == "__main__":
    main()
