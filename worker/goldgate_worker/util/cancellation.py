"""Cancellation, from another thread, of the event loops that a blocking function runs."""

import asyncio
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from threading import Lock
from typing import Any

_current_token: ContextVar[CancellationToken | None] = ContextVar("cancellation_token", default=None)


class CancellationToken:
    """Does for a thread what Ctrl-C does for the main thread: it cancels the main task of its event loop."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._is_cancelled = False
        self._task: asyncio.Task[Any] | None = None

    def call[R](self, function: Callable[[], R]) -> R:
        """Call `function`, so that this token applies to each coroutine that it passes to `await_cancellable`."""
        with _current_token.set(self):
            return function()

    def cancel(self) -> None:
        """Cancel the running coroutine and every later one. Any thread may call this."""
        with self._lock:
            self._is_cancelled = True
            if self._task:
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    async def await_coroutine[R](self, coroutine: Coroutine[Any, Any, R]) -> R:
        with self._lock:
            if self._is_cancelled:
                coroutine.close()
                raise asyncio.CancelledError
            self._task = asyncio.current_task()
        try:
            return await coroutine
        finally:
            with self._lock:
                self._task = None


async def await_cancellable[R](coroutine: Coroutine[Any, Any, R]) -> R:
    """Await `coroutine` as the main task of an event loop, subject to the calling thread's token if it has one."""
    token = _current_token.get()
    return await (token.await_coroutine(coroutine) if token else coroutine)
