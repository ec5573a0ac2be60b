"""Every fenced example in today's docs, and in those of 68797d0, runs in an empty folder on generated files."""

import json
import pkgutil
import re
import shutil
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from docs.example_files import FILES
from docs.running import commands_in, options_of, run_command
from needlekit.cli.main import COMMANDS
from needlekit.errors import InputError
from needlekit.planning.tissues import read_priors
from needlekit.procedure.angled import load_angled_guide
from needlekit.procedure.frame import load_frame
from needlekit.procedure.template import load_template

ROOT = Path(__file__).parents[2]
RELEASED = ROOT / "Testing" / "released" / "examples.md"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), RELEASED]
SHELLS = ("", "sh", "bash", "shell")
READERS = {
    "needlekit.priors": read_priors,
    "needlekit.frame": load_frame,
    "needlekit.template": load_template,
    "needlekit.angled-guide": load_angled_guide,
}


def tokens_of(page):
    return MarkdownIt().parse(page.read_text(encoding="utf-8"))


def blocks(*languages, read=str):
    """An example that stands in two places is run once."""
    found = {}
    for page in PAGES:
        for token in tokens_of(page):
            if token.type == "fence" and token.info in languages:
                example = read(token.content)
                found.setdefault(str(example), pytest.param(example, id=f"{page.name}:{token.map[0] + 1}"))
    assert found
    return list(found.values())


@pytest.fixture(scope="module")
def generated(tmp_path_factory):
    return tmp_path_factory.mktemp("generated")


@pytest.fixture
def provide(generated, tmp_path, monkeypatch):
    """The example's folder is the current one, and the home folder too."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))

    def provide(text):
        for name, make in FILES.items():
            source, path = generated / name, tmp_path / name
            if re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text) and not path.exists():
                for each in (source, path):
                    each.parent.mkdir(parents=True, exist_ok=True)
                if not source.exists():
                    make(source)
                (shutil.copytree if source.is_dir() else shutil.copyfile)(source, path)

    return provide


@pytest.mark.parametrize("commands", blocks(*SHELLS, read=commands_in))
def test_commands_run(commands, provide):
    for words in commands:
        print(*words)
        run_command(words, provide)


@pytest.mark.parametrize("code", blocks("python"))
def test_python_runs(code, provide):
    provide(" ".join(re.findall(r'"[^"\n]*"', code)))
    exec(code, {})


@pytest.mark.parametrize("text", blocks("json"))
def test_json_is_read(text, tmp_path):
    if kind := json.loads(text).get("format"):
        (path := tmp_path / "example.json").write_text(text, encoding="utf-8")
        assert READERS[kind](path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_by_its_language(page):
    assert {each.info for each in tokens_of(page) if each.type == "fence"} <= {*SHELLS, "python", "json", "text"}


@pytest.fixture(scope="module")
def options():
    return {name: options_of(name) for name in COMMANDS}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_commands_and_names_in_the_text_exist(page, options):
    for code in (
        each.content for token in tokens_of(page) for each in token.children or () if each.type == "code_inline"
    ):
        if command := re.match(r"needlekit ([a-z][\w-]*)", code):
            assert set(re.findall(r"--[\w-]+", code)) <= options[command[1]], code
        elif name := re.match(r"needlekit(\.\w+)+(?![\w-])", code):
            assert name[0] in READERS or pkgutil.resolve_name(name[0])
        elif page == RELEASED and (option := re.match(r"--[\w-]+", code)):
            assert any(option[0] in each for each in options.values()), code


@pytest.mark.parametrize(
    "line",
    ["needlekit zframe unknown.nrrd", "needlekit train cases --out m --stepz 1", "make nothing", "pip install .[none]"],
)
def test_a_wrong_example_is_caught(line, provide):
    with pytest.raises((InputError, AssertionError)):
        run_command(*commands_in(line), provide)
