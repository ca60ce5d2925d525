"""A package that is imported with lazy exports behaves as usual, and loads only the modules that are used."""

import sys
from importlib import import_module

from goldgate_worker.util import import_with_lazy_exports


def test_a_reexported_module_is_imported_on_first_use(tmp_path, monkeypatch):
    (tmp_path / "lazy_sdk").mkdir()
    (tmp_path / "lazy_sdk/__init__.py").write_text("from .client import Client\nfrom .types import Reply\nClient()\n")
    (tmp_path / "lazy_sdk/client.py").write_text("import lazy_sdk.patches\nclass Client: pass\n")
    (tmp_path / "lazy_sdk/patches.py").write_text("")
    (tmp_path / "lazy_sdk/types.py").write_text("class Reply: pass\n")
    monkeypatch.syspath_prepend(tmp_path)

    import_with_lazy_exports("lazy_sdk")

    assert "lazy_sdk.types" not in sys.modules
    assert "lazy_sdk.patches" in sys.modules, "an ordinary module's imports keep their side effects"
    assert (sys.get_lazy_imports(), sys.get_lazy_imports_filter()) == ("normal", None)
    assert import_module("lazy_sdk").Reply.__module__ == "lazy_sdk.types"
