"""Check the fake forges' responses against the forges' published API descriptions.

python -m benchmarks.forge_shapes --github api.github.com.json --gitlab openapi_v2.yaml --azure git.json

GitHub's responses must be valid. GitLab's and Azure DevOps's descriptions mark no field as required, and GitLab's calls
most fields strings, so for those two each served field must be one that the description has.
"""

import argparse
import asyncio
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import aiohttp
import jsonschema
import pydantic_core
import yaml

from benchmarks.measurement import print_result
from goldgate_worker.reviewers.fake_forge.server import serve_fake_forge
from tests.support.projects import build_new_file_diff
from tests.support.pulls import build_request

FILE = "app/orders.py"
ANNOTATION = {"path": FILE, "start_line": 1, "end_line": 1, "annotation_level": "notice", "message": "Bad."}
LINE_COMMENT = {"body": "Bad.", "path": FILE, "line": 2}
POSITION = {"new_path": FILE, "new_line": 2}
# A string is a GET request, and a pair is a POST request with its body.
GITHUB_REQUESTS = [
    ("/issues/1/comments", {"body": "Bad."}),
    ("/pulls/1/comments", LINE_COMMENT),
    ("/pulls/1/comments/2/replies", {"body": "Yes."}),
    ("/pulls/1/reviews", {"event": "COMMENT", "comments": [LINE_COMMENT]}),
    ("/check-runs", {"name": "bot", "output": {"title": "A", "summary": "B", "annotations": [ANNOTATION]}}),
    ("/statuses/{head}", {"state": "success"}),
    ("/issues/1/reactions", {"content": "eyes"}),
    *("", "/languages", "/pulls", "/pulls/1", "/pulls/1/files", "/pulls/1/commits", "/pulls/1/comments", "/issues/1"),
    *("/pulls/1/reviews", "/pulls/1/reviews/4/comments", "/issues/1/comments", "/branches/main", "/commits/change"),
    *("/compare/main...change", "/git/commits/{head}", "/git/trees/change?recursive=1", "/contents/app?ref=change"),
    *("/contents/app%2Forders.py?ref=change", "/check-runs/1/annotations", "/commits/change/check-runs"),
]
GITLAB_REQUESTS = [
    ("/merge_requests/1/notes", {"body": "Bad."}),
    ("/merge_requests/1/draft_notes", {"note": "Bad.", "position": POSITION}),
    ("/merge_requests/1/discussions", {"body": "Bad.", "position": POSITION}),
    *(f"/merge_requests/1{path}" for path in ("", "/changes", "/diffs", "/commits", "/versions", "/versions/1")),
    *("", "/repository/branches/main", "/repository/commits/change", "/repository/tree?ref=change"),
    "/repository/compare?from=main&to=change",
]
AZURE_REQUESTS = [
    ("/pullRequests/1/threads", {"comments": [{"content": "Bad."}], "threadContext": {"filePath": f"/{FILE}"}}),
    *(f"/pullRequests/1{path}" for path in ("", "/commits", "/iterations", "/iterations/1/changes", "/threads")),
    *("", "/commits/{head}", "/diffs/commits", f"/items?path={FILE}&version=change&$format=json"),
]
# The served prefix of each request, and the prefix under which the description lists it.
FORGES = {
    "github": ("/repos/example/repository", "/repos/o/r", GITHUB_REQUESTS),
    "gitlab": ("/projects/1", "/api/v4/projects/1", GITLAB_REQUESTS),
    "azure": ("/project/_apis/git/repositories/repository", "/o/p/_apis/git/repositories/r", AZURE_REQUESTS),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    for forge in FORGES:
        parser.add_argument(f"--{forge}", type=Path, help="the API description")
    results = [
        asyncio.run(_check_forge(forge, _load_description(path)))
        for forge, path in vars(parser.parse_args()).items()
        if path
    ]
    return 0 if results and all(results) else 1


def _load_description(path: Path) -> dict:
    text = path.read_text(encoding="utf-8-sig")
    return _expand_nullable(
        pydantic_core.from_json(text) if path.suffix == ".json" else yaml.load(text, yaml.CSafeLoader)
    )


def _expand_nullable(node: object) -> object:
    """Translate OpenAPI 3.0's `nullable` to JSON Schema."""
    if isinstance(node, list):
        return [_expand_nullable(item) for item in node]
    if not isinstance(node, dict):
        return node
    expanded = {str(key): _expand_nullable(value) for key, value in node.items()}
    return {"anyOf": [{"type": "null"}, expanded]} if node.get("nullable") is True else expanded


async def _check_forge(forge: str, description: dict) -> bool:
    served_prefix, described_prefix, requests = FORGES[forge]
    problems, undescribed_paths = [], []
    async with (
        build_request(build_new_file_diff(FILE)).fixture.open_checkout() as checkout,
        serve_fake_forge(forge, checkout, "Add search", "By name.") as server,
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {server.token}"}, raise_for_status=True) as session,
    ):
        variables = server.build_environment()
        head = variables.get("GITHUB_SHA") or variables.get("CI_COMMIT_SHA") or variables["BUILD_SOURCEVERSION"]
        for request in requests:
            path, body = (request, None) if isinstance(request, str) else request
            method, url = (
                "post" if body else "get",
                variables["GOLDGATE_FORGE_URL"] + served_prefix + path.format(head=head),
            )
            async with session.request(method, url, json=body) as response:
                value = await response.json()
            if not (schema := _find_schema(description, method, described_prefix + path.partition("?")[0])):
                undescribed_paths.append(path)
                continue
            find_problems = _find_violations if forge == "github" else _find_unknown_fields
            problems += [f"{method} {path}: {problem}" for problem in find_problems(value, schema, description)]
    checked = f"{len(requests) - len(undescribed_paths)} responses"
    print_result(forge, checked, f"not described: {undescribed_paths}" * bool(undescribed_paths), not problems)
    print(*(f"  {problem}\n" for problem in dict.fromkeys(problems)), sep="", end="")
    return not problems


def _find_schema(description: dict, method: str, path: str) -> dict | None:
    operations = description["paths"] | description.get("x-ms-paths", {})
    for template in sorted(operations, key=lambda template: template.count("{")):
        pattern = re.sub(r"\\\{.*?\\\}", "[^/]+", re.escape(template.partition("?")[0]))
        if method in operations[template] and re.fullmatch(pattern, path, re.IGNORECASE):
            responses = operations[template][method]["responses"]
            response = responses.get("200") or responses.get("201") or {}
            return response.get("schema") or response.get("content", {}).get("application/json", {}).get("schema")
    return None


def _find_violations(value: object, schema: dict, description: dict) -> Iterator[str]:
    validator = jsonschema.Draft7Validator({"allOf": [schema], "components": description["components"]})
    for error in validator.iter_errors(value):
        cause = jsonschema.exceptions.best_match([error])
        yield f"{cause.json_path}: {cause.message[-150:]}"


def _find_unknown_fields(value: object, schema: dict, description: dict) -> Iterator[str]:
    properties = _collect_properties(schema, description)
    if isinstance(value, dict) and value.keys() == {"count", "value"}:
        value = value["value"]
    for item in value if isinstance(value, list) else [value]:
        for name, child in item.items() if isinstance(item, dict) and properties else ():
            if name in properties:
                yield from (f"{name}.{path}" for path in _find_unknown_fields(child, properties[name], description))
            else:
                yield name


def _collect_properties(schema: dict, description: dict) -> dict:
    if reference := schema.get("$ref"):
        return _collect_properties(description["definitions"].get(reference.rpartition("/")[2], {}), description)
    properties = dict(schema.get("properties", {}))
    for base in (*schema.get("allOf", ()), *filter(None, [schema.get("items")])):
        properties |= _collect_properties(base, description)
    return properties


if __name__ == "__main__":
    sys.exit(main())
