import sys
from pathlib import Path

import pytest

import rollbook
from rollbook.core import plugins, registry

LAB, SERVER = (Path(__file__).with_name(name) for name in ("lab.py", "server.py"))


@pytest.fixture(autouse=True)
def forgetful(monkeypatch, tmp_path):
    """Work in an empty folder, and leave no registration behind."""
    for each in registry.REGISTRIES.values():
        each.all()
        for name in ("_entries", "_sources"):
            monkeypatch.setattr(each, name, getattr(each, name).copy())
    for name in ("_files", "_users_code", "_scripts", "_searched"):
        monkeypatch.setattr(plugins, name, getattr(plugins, name).copy())
    monkeypatch.syspath_prepend(tmp_path / "nothing")  # so that sys.path is put back too
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def lab():
    rollbook.load_plugins(LAB)
    return sys.modules["rollbook_plugin_lab"]


@pytest.fixture
def store(lab):
    rollbook.collect("slide", "slide.zarr", rollbook.CollectConfig(episodes=12))
    return Path("slide.zarr")


@pytest.fixture
def patient(lab):
    rollbook.load_plugins(Path(__file__).with_name("patient.py"))
    return sys.modules["rollbook_plugin_patient"]
