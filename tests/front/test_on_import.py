import importlib
import sys

from blockhost.process.on_import import on_import


def test_a_module_is_changed_whether_it_is_imported_earlier_or_later(tmp_path, monkeypatch):
    (tmp_path / "awaited.py").write_text("changes = []")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "meta_path", list(sys.meta_path))
    on_import("awaited", lambda module: module.changes.append(1))
    on_import("awaited", lambda module: module.changes.append(2))
    assert "awaited" not in sys.modules
    try:
        module = importlib.import_module("awaited")
        on_import("awaited", lambda module: module.changes.append(3))
        assert module.changes == [1, 2, 3]
        assert module.__loader__.get_source("awaited") == "changes = []"
    finally:
        sys.modules.pop("awaited", None)
