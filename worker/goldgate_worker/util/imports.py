"""Import a large library without the modules that it only re-exports."""

import sys
import threading
from importlib import import_module

_lock = threading.Lock()


def import_with_lazy_exports(package: str) -> None:
    """Import `package`, and defer each import of its `__init__` modules until the name is used (PEP 810).

    A provider SDK re-exports thousands of request and response types, and defining them takes most of its import time.
    """

    def is_lazy(importer: str | None, *imported: object) -> bool:
        root_package = (importer or "").partition(".")[0]
        if root_package == package:
            return hasattr(sys.modules.get(importer or ""), "__path__")
        # The mode is global, and the filter also decides on the explicit lazy imports that another thread executes.
        return root_package in ("goldgate", "goldgate_worker")

    with _lock:
        previous_mode, previous_filter = sys.get_lazy_imports(), sys.get_lazy_imports_filter()
        sys.set_lazy_imports_filter(is_lazy)
        sys.set_lazy_imports("all")
        try:
            import_module(package)
        finally:
            sys.set_lazy_imports(previous_mode)
            sys.set_lazy_imports_filter(previous_filter)
