import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from needlekit.case_folders import CASES_VARIABLE
from needlekit.cli.main import main
from needlekit.procedure.catalog import SITE_FOLDER_VARIABLE

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a process, and so their fixtures. Each start of Slicer goes to whichever process is free."""
    for item in items:
        if item.path.name != "test_selftests.py":
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("torch finds no CUDA GPU")


def _use_own_folders(patch, folder):
    patch.setenv(SITE_FOLDER_VARIABLE, str(folder / "site"))
    patch.setenv(CASES_VARIABLE, str(folder / "cases"))


@pytest.fixture(scope="session", autouse=True)
def _fixtures_leave_the_home_folder_alone(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        _use_own_folders(patch, tmp_path_factory.mktemp("home"))
        yield


@pytest.fixture(autouse=True)
def _each_test_has_its_own_site(tmp_path_factory, monkeypatch):
    _use_own_folders(monkeypatch, tmp_path_factory.mktemp("home"))


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("NEEDLEKIT_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data is absent: set NEEDLEKIT_DATA to its folder")
    return folder


@dataclass
class Command:
    """Runs `needlekit` in this process."""

    capture: pytest.CaptureFixture

    def text(self, *arguments):
        status = main([str(argument) for argument in arguments])
        printed = self.capture.readouterr()
        assert status == 0, printed.err
        return printed.out

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def refusal(self, *arguments):
        status = main([str(argument) for argument in arguments])
        printed = self.capture.readouterr()
        assert (status, printed.out, printed.err.count("\n")) == (2, "", 1), printed
        return printed.err


@pytest.fixture
def command(capsys):
    return Command(capsys)
