"""Serves the routes that the modules in app/ register."""

import json
import pkgutil
import re
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module

from web import HttpError, Request, routes


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        try:
            status, body = self.dispatch()
        except HttpError as error:
            status, body = error.status, {"error": str(error)}
        except Exception:
            traceback.print_exc()
            status, body = 500, {"error": "internal error"}
        is_page = isinstance(body, str)
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8" if is_page else "application/json")
        self.end_headers()
        self.wfile.write((body if is_page else json.dumps(body)).encode())

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def dispatch(self):
        request = Request(self.headers.get("Authorization", "").removeprefix("Bearer "), self.read_body())
        path = self.path.partition("?")[0]
        found = {
            method: (handler, match) for method, pattern, handler in routes if (match := re.fullmatch(pattern, path))
        }
        if self.command not in found:
            raise HttpError(405, "method not allowed") if found else HttpError(404, "not found")
        handler, match = found[self.command]
        return handler(request, *match.groups())

    def read_body(self):
        try:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        except ValueError:
            body = None
        if not isinstance(body, dict):
            raise HttpError(400, "the body must be a JSON object")
        return body

    def log_message(self, *arguments):
        pass


if __name__ == "__main__":
    for module in pkgutil.iter_modules(["app"]):
        import_module(f"app.{module.name}")
    ThreadingHTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
