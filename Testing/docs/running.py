"""Runs one line of a shell example, in the current folder. What is shortened or only checked is all listed here."""

import importlib.util
import os
import re
import shlex
import shutil
import tomllib
from pathlib import Path

from needlekit.cli.main import build_parser

ROOT = Path(__file__).parents[2]
PACKAGE = ROOT / "Library" / "needlekit"

PLACEHOLDERS = {"FRAME...": "frames/*", "SCANNER_ADDRESS": "127.0.0.1"}
REAL_DATA = "DATA"
"""A command that names this folder is only parsed."""
SHORT_FORMS = {
    "demo": {"no_slicer": True},
    "receive": {"address": "127.0.0.1", "sender": "127.0.0.1", "port": 0, "wait": 0.1},
    "follow": {"wait": 0.1},
    "bend-example": {"cases": 4, "tracks": 6},
    "bend-train": {"models": ["forest"], "folds": 2},
    "score-train": {"repeats": 1},
}
"""These are parsed as written, and then run with these options in place of their own."""
ONLY_PARSED = {
    "train": lambda out: shutil.copytree(PACKAGE / "localization" / "weights", out),
    "segment-train": lambda out: shutil.copytree(PACKAGE / "anatomy" / "outlining", out),
    "train-ffnn": None,
    "probe-tables": None,
    "site-train": None,
}
"""They train for long, and have tests of their own. The shipped networks stand in for what the first two write."""
OTHER_PROGRAMS = ("git", "cd", "cmake", "storescu", "echoscu")
"""They are neither run nor checked."""


def commands_in(block):
    """As lists of words, with no comments."""
    lines = block.replace("\\\n", " ").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def options_of(command):
    return set(re.findall(r"--[\w-]+", subparser(command).format_help()))


def subparser(command):
    (commands,) = (each.choices for each in build_parser(command)._actions if each.dest == "command")
    assert command in commands, f"There is no command {command}."
    return commands[command]


def run_command(words, provide):
    """`provide` generates the files that some text names."""
    program, *arguments = words
    if program == "needlekit":
        _needlekit(arguments, provide)
    elif program not in OTHER_PROGRAMS:
        assert program in CHECKS, f"Testing/docs/running.py does not know the program {program}."
        CHECKS[program](arguments)


def _needlekit(words, provide):
    name = words[0]
    if {"--help", "--version"} & set(words):
        assert name.startswith("--") or subparser(name)
        return
    # What a synopsis puts in brackets is left out.
    line = "\0".join(PLACEHOLDERS.get(word, word) for word in words)
    assert set(re.findall(r"\[(--[\w-]+)", line)) <= options_of(name)
    line = os.path.expandvars(re.sub(r"\0\[.*?\]", "", line))
    provide(re.sub(r"--out\0[^\0]*", "", line))
    words = [each for word in line.split("\0") for each in _expanded(word)]
    args = build_parser(name).parse_args(words)
    if name in ONLY_PARSED:
        if stand_in := ONLY_PARSED[name]:
            stand_in(args.out)
    elif not any(Path(word).parts[:1] == (REAL_DATA,) for word in words):
        vars(args).update(SHORT_FORMS.get(name, {}))
        assert args.run(args).text
        assert getattr(args, "out", None) is None or Path(args.out).exists()


def _expanded(word):
    return sorted(map(str, Path().glob(word))) or [word] if "*" in word else [word]


def _make(targets):
    assert set(targets) <= set(re.findall(r"^([\w-]+):", (ROOT / "Makefile").read_text(encoding="utf-8"), re.M))


def _pip(arguments):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = re.findall(r"[\w-]+", " ".join(re.findall(r"\[(.*?)\]", " ".join(arguments))))
    assert set(extras) <= set(project["optional-dependencies"])


def _python(arguments):
    is_module = arguments[0] == "-m"
    path = Path(importlib.util.find_spec(arguments[1]).origin) if is_module else ROOT / arguments[0]
    source = path.read_text(encoding="utf-8")
    assert not [word for word in arguments if word.startswith("--") and f'"{word}"' not in source]


def _cp(arguments):
    assert (ROOT / arguments[-1]).exists()


CHECKS = {"make": _make, "pip": _pip, "python": _python, "cp": _cp}
"""They are not run. The targets, extras, scripts, options and destinations that they name must exist."""
