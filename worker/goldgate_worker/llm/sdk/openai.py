"""Creates the clients of the official openai SDK, for OpenAI, compatible servers and Azure OpenAI."""

import os
from urllib.parse import urlsplit

import openai

from goldgate_worker.llm.connection import ProviderConnection
from goldgate_worker.llm.sdk.transport import REQUEST_OPTIONS, HttpClient, SdkClient, build_client_options
lazy from goldgate_worker.llm.sdk.entra import create_token_provider

_AZURE_SCOPE = "https://cognitiveservices.azure.com/.default"
# The SDK never sends the idempotency key that it would otherwise generate for each request.
_REQUEST_OPTIONS = REQUEST_OPTIONS | {"idempotency_key": "", "security": {"bearer_auth": True}}


class _HttpClient(HttpClient, openai.DefaultAioHttpClient):
    pass


def create_client(connection: ProviderConnection) -> SdkClient:
    options = build_client_options(connection, _HttpClient(connection))
    errors = openai.APIStatusError, openai.APIConnectionError
    if connection.provider != "azure":
        # The SDK requires an API key, although a local server needs none.
        client = openai.AsyncOpenAI(**options, api_key=connection.api_key or "none")
        return SdkClient(client, connection, *errors, options=_REQUEST_OPTIONS)
    if not options["base_url"]:
        raise ValueError("set base_url or AZURE_OPENAI_ENDPOINT to the resource's endpoint")
    if urlsplit(options["base_url"]).path.strip("/") in ("", "openai"):
        options["base_url"] = options["base_url"].rstrip("/").removesuffix("/openai") + "/openai/v1"
    if connection.api_key:
        options["api_key"] = connection.api_key
    elif token := os.environ.get("AZURE_OPENAI_AD_TOKEN"):
        options["azure_ad_token"] = token
    else:
        options["azure_ad_token_provider"] = create_token_provider(_AZURE_SCOPE)
    client = openai.AsyncAzureOpenAI(**options, api_version=options["default_query"].get("api-version", "v1"))
    return SdkClient(client, connection, *errors, options=_REQUEST_OPTIONS)
