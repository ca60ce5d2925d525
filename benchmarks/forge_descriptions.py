"""Check the server's GitHub and Azure DevOps clients against the forges' published API descriptions.

    python -m benchmarks.forge_descriptions GITHUB_API.json GITHUB_WEBHOOKS.json AZURE_GIT.json

The first two files are `generated/api.github.com.json` of the npm packages @octokit/openapi and
@octokit/openapi-webhooks. The third is `specification/git/7.1/git.json` of MicrosoftDocs/vsts-rest-api-specs.

A loopback server validates each request against the description. It replies with a value that it generates from the
response's schema: once with every property, and once with only the required ones, which are null where that is allowed.
The webhook parsers receive payloads that are generated in the same way.
"""

import asyncio
import json
import os
import re
import sys
from contextlib import suppress
from pathlib import Path

from aiohttp import ClientSession, web
from aiohttp.test_utils import TestServer
from jsonschema import Draft4Validator

from goldgate.forges import ForgeError
from goldgate.serve.forges.base import COMMENT_MARKER, CommitStatus
from goldgate.serve.forges.factory import create_forge_client
from goldgate.serve.webhooks.azure import parse_azure_delivery
from goldgate.serve.webhooks.github import parse_github_delivery
from goldgate.serve.webhooks.triggers import IgnoredDeliveryError
from goldgate_worker.config import Repository, ServeSettings
from tests.integration.serve.github_app import format_private_key

COMMIT = "a" * 40
MAX_OPTIONAL_DEPTH = 5
STRING_VALUES = dict.fromkeys(("sha", "after", "head_sha", "commitId", "newObjectId"), COMMIT) | {
    **dict.fromkeys(("ref", "head_ref", "name", "sourceRefName"), "refs/heads/topic"),
    **dict.fromkeys(("body", "content"), COMMENT_MARKER),
    "full_name": "acme/reviewer",
    "expires_at": "2100-01-01T00:00:00Z",
}
# The Azure DevOps description requires no property. Nothing can be done without these.
AZURE_REQUIRED_PROPERTIES = {"id", "pullRequestId"}


class ApiDescription:
    def __init__(self, path):
        self.document = json.loads(Path(path).read_text(encoding="utf-8-sig"))
        self.is_azure = "swagger" in self.document

    def resolve_schema(self, schema):
        """Follow a reference, take the first alternative, and merge the members of allOf."""
        if "$ref" in schema:
            target = self.document
            for key in schema["$ref"].split("/")[1:]:
                target = target[key]
            return self.resolve_schema(target)
        if alternatives := schema.get("oneOf") or schema.get("anyOf"):
            return self.resolve_schema(alternatives[0])
        if "allOf" not in schema:
            return schema
        parts = [*map(self.resolve_schema, schema["allOf"]), schema]
        properties = {name: value for part in parts for name, value in part.get("properties", {}).items()}
        return {"properties": properties, "required": [name for part in parts for name in part.get("required", ())]}

    def generate_value(self, schema, is_complete, name="", depth=0):
        schema = self.resolve_schema(schema)
        types = schema.get("type", "object")
        if not is_complete and depth and (schema.get("nullable") or "null" in types):
            return None
        if "enum" in schema:
            return schema["enum"][0]
        if "array" in types:
            return [self.generate_value(schema.get("items", {}), is_complete, name, depth)]
        if "object" not in types:
            return STRING_VALUES.get(name, "1") if "string" in types else False if "boolean" in types else 1
        required = AZURE_REQUIRED_PROPERTIES if self.is_azure else schema.get("required", ())
        return {
            key: self.generate_value(value, is_complete, key, depth + 1)
            for key, value in schema.get("properties", {}).items()
            if key in required or (is_complete and depth < MAX_OPTIONAL_DEPTH)
        }

    def find_operation(self, method, path):
        for template, operations in (self.document["paths"] | self.document.get("x-ms-paths", {})).items():
            if method in operations and re.fullmatch(re.sub(r"\{\w+\}", "[^/]+", template), path, re.IGNORECASE):
                return template, operations[method]
        return None, None

    def find_request_problems(self, operation, query, body):
        parameters = [self.resolve_schema(parameter) for parameter in operation.get("parameters", ())]
        names = {parameter["name"] for parameter in parameters if parameter["in"] == "query"}
        yield from (f"unknown query parameter {name}" for name in query.keys() - names)
        if self.is_azure and query.get("api-version") != operation["x-ms-docs-override-version"]:
            yield f"api-version is {query.get('api-version')}"
        if body is not None:
            schema = next((parameter["schema"] for parameter in parameters if parameter["in"] == "body"), None)
            schema = self.resolve_schema(schema or operation["requestBody"]["content"]["application/json"]["schema"])
            yield from (f"unknown property {name}" for name in body.keys() - schema["properties"].keys())
            definitions = {key: self.document.get(key, {}) for key in ("components", "definitions")}
            yield from (error.message for error in Draft4Validator(schema | definitions).iter_errors(body))


async def check_client(description, is_complete, operations, problems, **access):
    async def handle_request(request):
        path = request.rel_url.raw_path
        template, operation = description.find_operation(request.method.lower(), path)
        operations.add(f"{request.method} {template or path + ' (not in the description)'}")
        if path.endswith("/_apis/connectionData"):
            return web.json_response({"authenticatedUser": {"id": "1"}})
        body = await request.json() if request.can_read_body else None
        problems.update(
            f"{template}: {text}" for text in description.find_request_problems(operation, request.query, body)
        )
        status_code, response = next(iter(operation["responses"].items()))
        schema = response.get("schema") or response["content"]["application/json"]["schema"]
        value = description.generate_value(schema, is_complete)
        # Azure DevOps wraps each list, which its examples show and its schemas do not.
        is_wrapped = description.is_azure and isinstance(value, list)
        return web.json_response({"value": value} if is_wrapped else value, status=int(status_code))

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle_request)
    async with TestServer(app) as server, ClientSession() as session:
        forge, path = ("azure", "/organization") if description.is_azure else ("github", "")
        settings = {
            "forge": forge,
            "name": "acme/reviewer",
            "clone_url": "unused",
            "api_url": str(server.make_url(path)),
        }
        client = create_forge_client(session, Repository(**settings, **access))
        states = ("pending", "success", "failure", "error")
        statuses = [
            CommitStatus(COMMIT, "goldgate", state, "Text", "http://127.0.0.1:1", pulls=[1]) for state in states
        ]
        for call in (*map(client.post_status, statuses), client.post_comment(1, "Text"), client.list_open_pulls()):
            try:
                await call
            except ForgeError as error:
                if is_complete or "has no iteration" not in str(error):
                    problems.add(f"{forge}: {error}")


def generate_deliveries(github, azure):
    """Yield the parser, event name and payload of each event that the server subscribes to."""
    for webhook in github.document["webhooks"].values():
        event = webhook["post"]["operationId"].partition("/")[0].replace("-", "_")
        if event in ("push", "pull_request", "merge_group", "ping"):
            schema = webhook["post"]["requestBody"]["content"]["application/json"]["schema"]
            for is_complete in (True, False):
                yield parse_github_delivery, event, github.generate_value(schema, is_complete)
    # A service hook's resource has the schema of the API's object. Its "All" setting sends every property.
    for event, name in (("git.push", "GitPush"), ("git.pullrequest.updated", "GitPullRequest")):
        resource = azure.generate_value({"$ref": f"#/definitions/{name}"}, True)
        resource["repository"]["name"], resource["repository"]["project"]["name"] = "azure", "acme"
        yield parse_azure_delivery, event, {"eventType": event, "resource": resource | {"status": "active"}}


def check_webhooks(deliveries, problems):
    access = {"clone_url": "unused", "api_url": "http://127.0.0.1:1", "token_env": "FORGE_TOKEN", "forks": True}
    names = {"github": "acme/reviewer", "azure": "acme/azure"}
    settings = ServeSettings(repositories=[{"forge": forge, "name": name} | access for forge, name in names.items()])
    ignored_events = {event for _, event, _ in deliveries} - {"ping"}
    for parse_delivery, event, payload in deliveries:
        try:
            with suppress(IgnoredDeliveryError):
                parse_delivery(settings, {"x-github-event": event}, json.dumps(payload).encode())
                ignored_events.discard(event)
        except ValueError as error:
            problems.add(f"{event}: {error}")
    problems.update(f"{event}: every payload is ignored" for event in ignored_events)


async def main(github_path, webhooks_path, azure_path):
    os.environ.update(FORGE_TOKEN="token", APP_KEY=format_private_key())
    github, azure, operations, problems = ApiDescription(github_path), ApiDescription(azure_path), set(), set()
    for is_complete in (True, False):
        await check_client(github, is_complete, operations, problems, token_env="FORGE_TOKEN")
        await check_client(github, is_complete, operations, problems, app_id="1", private_key_env="APP_KEY")
        await check_client(azure, is_complete, operations, problems, token_env="FORGE_TOKEN")
    check_webhooks(deliveries := list(generate_deliveries(ApiDescription(webhooks_path), azure)), problems)
    print(*sorted(operations), *sorted(problems), sep="\n")
    print(f"{len(operations)} operations, {len(deliveries)} webhook payloads, {len(problems)} problems")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
