import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from needlekit.cli.main import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share a process, and so their fixtures. Each start of Slicer goes to whichever process is free."""
    for item in items:
        if item.path.name != "test_selftests.py":
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))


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
