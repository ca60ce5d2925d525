"""The request handlers for pages, the JSON API, run files and sign-in."""

import asyncio
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, quote, urlsplit

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse, JSONResponse, RedirectResponse

from goldgate.serve.archive.evidence import TenantEvidence
from goldgate.serve.archive.storage import Archive, PartialRunError, WeakBaselineError
from goldgate.serve.body_reader import BodyReader
from goldgate.serve.check_store import CheckStore
from goldgate.serve.executors import ProcessPool
from goldgate.serve.run_filter import RunFilter
from goldgate.serve.web.actions import RUN_ACTIONS, AcceptanceRequest, RunAction
from goldgate.serve.web.authentication import (
    SESSION_COOKIE_NAME,
    SESSION_LIFETIME_S,
    Authenticator,
    Principal,
    get_session_id,
)
from goldgate.serve.web.pages import render_web_page
from goldgate.serve.web.views import RUN_STATES, RunPage, RunView, ViewBuilder
from goldgate.serve.webhooks.signatures import compare_secrets
from goldgate_worker.config import ServeSettings
from goldgate_worker.domain import REPORT_FILE_NAMES
from goldgate_worker.util import InputError, decode_text, parse_json, validate_input

MAX_FORM_BYTES = 256 * 1024
MAX_TENANTS_WITH_EVIDENCE = 20

_ALLOWED_REDIRECT_PATH = re.compile(r"/runs(/[\w.-]+){0,3}(\?[\w=&%+.-]*)?")


class RejectedForm(NamedTuple):
    action: str
    body: AcceptanceRequest
    cause: str
    status_code: int


class WebRoutes:
    def __init__(
        self,
        settings: ServeSettings,
        authenticator: Authenticator,
        view_builder: ViewBuilder,
        check_store: CheckStore,
        archive: Archive,
    ) -> None:
        self._settings = settings
        self._authenticator = authenticator
        self._view_builder = view_builder
        self._check_store = check_store
        self._archive = archive
        self._public_url = urlsplit(settings.public_url or "")
        self._base_path = self._public_url.path.rstrip("/")
        self._body_reader = BodyReader(MAX_FORM_BYTES)
        self._process_pool, self._write_lock = ProcessPool(1), asyncio.Lock()

    def create_router(self) -> APIRouter:
        router = APIRouter()
        for path in ("/", "/runs", "/api/runs"):
            router.get(path)(self.list_runs)
        for path in ("/runs/{run_id}", "/api/runs/{run_id}"):
            router.get(path)(self.get_run)
        router.get("/runs/{run_id}/baselines/{tenant}.json")(self.get_baseline)
        router.get("/runs/{run_id}/{name}")(self.get_run_file)
        router.post("/runs/{run_id}/{action}")(self.submit_form)
        router.post("/api/runs/{run_id}/{action}")(self.submit_api_request)
        router.post("/sign-in")(self.sign_in)
        router.post("/sign-out")(self.sign_out)
        return router

    def render_error(self, request: Request, status_code: int, cause: str) -> Response:
        """Return an error as an HTML page if the client accepts HTML, and as JSON otherwise."""
        if "text/html" not in request.headers.get("accept", ""):
            return JSONResponse({"error": cause}, status_code)
        if status_code == 401:
            # A form's path has no page, so the session that expired before its submission returns to the run.
            path = request.url.path.rpartition("/")[0] if request.method == "POST" else request.url.path
            return render_web_page(
                "sign-in",
                None,
                self._base_path,
                status_code=status_code,
                next_path=f"{path}?{request.url.query}" if request.url.query else path,
                is_token_invalid=False,
            )
        return render_web_page(
            "error",
            self._authenticator.authenticate_request(request, self._check_store.sessions),
            self._base_path,
            status_code=status_code,
            cause=cause,
        )

    async def sign_in(self, request: Request) -> Response:
        form = await self._read_form(request)
        next_path = form.get("next", [""])[0]
        if not (principal := self._authenticator.authenticate_token(form.get("token", [""])[0].encode())):
            return render_web_page(
                "sign-in", None, self._base_path, status_code=401, next_path=next_path, is_token_invalid=True
            )
        response = RedirectResponse(
            self._base_path + (next_path if _ALLOWED_REDIRECT_PATH.fullmatch(next_path) else "/runs"), 303
        )
        is_secure = "https" in (self._public_url.scheme, request.url.scheme)
        # The browser replaces its cookie, and could then never sign out of the earlier session.
        self._check_store.sessions.revoke_session(get_session_id(request))
        cookie = principal.sign_session(self._check_store.sessions.create_session(SESSION_LIFETIME_S))
        # SameSite=Lax rather than Strict, so that the cookie is sent when a link on the forge is followed.
        response.set_cookie(
            SESSION_COOKIE_NAME, cookie, SESSION_LIFETIME_S, secure=is_secure, httponly=True, samesite="lax"
        )
        return response

    async def sign_out(self, request: Request) -> Response:
        self._check_store.sessions.revoke_session(get_session_id(request))
        response = RedirectResponse(f"{self._base_path}/runs", 303)
        response.delete_cookie(SESSION_COOKIE_NAME)
        return response

    async def list_runs(self, request: Request, before: str | None = None) -> Response:
        principal = self._require_principal(request)
        filters = {key: text for key in RunFilter.model_fields if (text := request.query_params.get(key, "").strip())}
        fleet = await self._view_builder.fetch_fleet_snapshot()
        try:
            page, error = self._view_builder.list_run_views(principal, fleet, _parse_filter(filters), before), None
        except InputError as input_error:
            if _is_api_request(request):
                raise
            page, error = RunPage([], None), str(input_error)
        if _is_api_request(request):
            return JSONResponse({"runs": [run.model_dump() for run in page.runs], "before": page.next_cursor})
        return render_web_page(
            "runs",
            principal,
            self._base_path,
            status_code=400 if error else 200,
            runs=page.runs,
            before=before,
            next_cursor=page.next_cursor,
            filters=filters,
            filter_error=error,
            states=RUN_STATES,
            worker_count=fleet and fleet.worker_count,
        )

    async def get_run(self, request: Request, run_id: str) -> Response:
        if not _is_api_request(request):
            return await self._render_run_page(request, run_id)
        principal = self._require_principal(request)
        fleet = await self._view_builder.fetch_fleet_snapshot()
        view = _require_view(self._view_builder.find_run_view(principal, fleet, run_id))
        evidence = await self._load_evidence(view)
        tenants = [
            tenant.model_dump() | {"evidence": evidence[tenant.name].model_dump() if tenant.name in evidence else None}
            for tenant in view.tenants
        ]
        return JSONResponse(view.model_dump() | {"tenants": tenants})

    async def _render_run_page(self, request: Request, run_id: str, form: RejectedForm | None = None) -> Response:
        principal = self._require_principal(request)
        fleet = await self._view_builder.fetch_fleet_snapshot()
        view = _require_view(self._view_builder.find_run_view(principal, fleet, run_id))
        return render_web_page(
            "run",
            principal,
            self._base_path,
            status_code=form.status_code if form else 200,
            run=view,
            evidence=await self._load_evidence(view),
            rejected_form=form,
            worker_count=fleet and fleet.worker_count,
        )

    async def _load_evidence(self, view: RunView) -> dict[str, TenantEvidence]:
        """Return the evidence of the view's first tenants that did not pass, unless the run was deleted."""
        names = [tenant.name for tenant in view.tenants if tenant.result and tenant.result.verdict != "pass"]
        evidence = {}
        with suppress(HTTPException, FileNotFoundError):
            for name in names[:MAX_TENANTS_WITH_EVIDENCE] if view.has_reports else ():
                path = self._archive.get_evidence_path(view.run_id, name)
                await self._ensure_generated(path, self._archive.write_evidence, view.run_id)
                evidence[name] = self._archive.read_evidence(view.run_id, name)
        return evidence

    async def get_run_file(self, request: Request, run_id: str, name: str) -> Response:
        principal, view = self._authorize_run(request, run_id)
        if name in RUN_ACTIONS:
            # A rejected form leaves its own path in the address bar.
            return RedirectResponse(f"{self._base_path}/runs/{quote(run_id)}", 303)
        if view.has_reports and name == "run.sqlite" and principal.has_all_tenants:
            path = self._archive.get_packed_run_path(run_id)
            await self._ensure_generated(path, self._archive.write_packed_run, run_id)
            return _create_file_response(path, download_name=f"{run_id}.sqlite")
        if not view.has_reports or name not in REPORT_FILE_NAMES:
            raise HTTPException(404, f"the run has no file named {name!r}")
        if principal.has_all_tenants:
            return _create_file_response(self._archive.get_report_directory(run_id) / name)
        tenants = sorted(tenant.name for tenant in view.tenants if tenant.result)
        path = self._archive.get_report_directory(run_id, tenants) / name
        await self._ensure_generated(path, self._archive.write_tenant_reports, run_id, tenants)
        return _create_file_response(path)

    async def get_baseline(
        self, request: Request, run_id: str, tenant: str, allow_weak_baseline: bool = False
    ) -> Response:
        _, view = self._authorize_run(request, run_id)
        check, repository = self._check_store.find_check(run_id), self._settings.find_repository(view.repository or "")
        if not (check and repository and any(item.name == tenant and item.has_new_baseline for item in view.tenants)):
            raise HTTPException(404, "a baseline is available only for a tenant that passed or was accepted")
        path = self._archive.get_baseline_path(run_id, tenant, allow_weak_baseline)
        try:
            await self._ensure_generated(
                path, self._archive.write_baseline, run_id, tenant, repository, check.trusted, allow_weak_baseline
            )
        except PartialRunError as error:
            raise HTTPException(
                409, f"{error}; record a baseline with: goldgate run --live --update-baseline"
            ) from None
        except WeakBaselineError as error:
            advice = "add ?allow_weak_baseline=true to the URL to download it anyway"
            raise HTTPException(409, f"this baseline could show no drop: in it, {error}; {advice}") from None
        return _create_file_response(path, download_name=f"{tenant}.json")

    async def submit_form(self, request: Request, run_id: str, action: str) -> Response:
        """Accept, withdraw or rerun. After an error, show the run's page again with what was typed."""
        principal, perform_action = self._require_principal(request), self._get_action(action)
        form = await self._read_form(request)
        body = AcceptanceRequest(reason=form.get("reason", [""])[0], tenants=form.get("tenant", []))
        try:
            if not compare_secrets(form.get("key", [""])[0].encode(), principal.csrf_token.encode()):
                raise HTTPException(403, "the form's CSRF token is invalid; submit the form again")
            result_id = perform_action(self._check_store, *self._authorize_run(request, run_id), body)
        except HTTPException as error:
            return await self._render_run_page(
                request, run_id, RejectedForm(action, body, error.detail, error.status_code)
            )
        except InputError as error:
            return await self._render_run_page(request, run_id, RejectedForm(action, body, str(error), 400))
        return RedirectResponse(f"{self._base_path}/runs/{quote(result_id)}", 303)

    async def submit_api_request(self, request: Request, run_id: str, action: str) -> Response:
        """Accept, withdraw or rerun, and return the resulting run."""
        # Cookies are not accepted here, because a browser would also send them with a cross-site request (CSRF).
        if not request.headers.get("authorization", "").lower().startswith("bearer "):
            raise HTTPException(401, "a token is required as Authorization: Bearer TOKEN")
        principal, perform_action = self._require_principal(request), self._get_action(action)
        value = parse_json(decode_text(await self._body_reader.read(request) or b"{}", "the body"), "the body")
        body = validate_input(AcceptanceRequest, value, None)
        result_id = perform_action(self._check_store, *self._authorize_run(request, run_id), body)
        return JSONResponse(_require_view(self._view_builder.find_run_view(principal, None, result_id)).model_dump())

    def _get_action(self, name: str) -> RunAction:
        if name not in RUN_ACTIONS:
            raise HTTPException(404, f"the action must be one of {', '.join(RUN_ACTIONS)}")
        return RUN_ACTIONS[name]

    async def _ensure_generated(self, path: Path, write: Callable[..., None], *arguments: object) -> None:
        """Call `write` in a subprocess to generate `path`, unless the file exists."""
        if not path.exists():
            async with self._write_lock:
                if not path.exists():
                    try:
                        await self._process_pool.run(write, *arguments)
                    except InputError:
                        raise HTTPException(404, "the run's file is no longer in the archive") from None

    async def _read_form(self, request: Request) -> dict[str, list[str]]:
        return parse_qs((await self._body_reader.read(request)).decode(errors="replace"))

    def _require_principal(self, request: Request) -> Principal:
        if principal := self._authenticator.authenticate_request(request, self._check_store.sessions):
            return principal
        raise HTTPException(401, "a token from serve.tokens is required as Authorization: Bearer TOKEN")

    def _authorize_run(self, request: Request, run_id: str) -> tuple[Principal, RunView]:
        """Return the request's principal and its view of the run. Raise HTTPException with 401 or 404 otherwise."""
        principal = self._require_principal(request)
        return principal, _require_view(self._view_builder.find_run_view(principal, None, run_id))


def _is_api_request(request: Request) -> bool:
    return request.url.path.startswith("/api/")


def _parse_filter(filters: dict[str, str]) -> RunFilter:
    if filters.get("state", RUN_STATES[0]) not in RUN_STATES:
        raise InputError(f"state: must be one of {', '.join(RUN_STATES)}, got {filters['state']!r}")
    return validate_input(RunFilter, filters, None)


def _require_view(view: RunView | None) -> RunView:
    if view is None:
        raise HTTPException(404, "there is no such run, or it has none of this token's tenants")
    return view


def _create_file_response(path: Path, download_name: str | None = None) -> FileResponse:
    if not path.exists():
        raise HTTPException(404, "the file is no longer in the archive")
    # A browser displays text/plain, but would download text/markdown.
    return FileResponse(path, filename=download_name, media_type="text/plain" if path.suffix == ".md" else None)
