import argparse

import pytest

from needlekit.cli.main import COMMANDS, Parser, build_parser
from needlekit.errors import InputError


def test_lists_are_joined_and_single_values_are_refused():
    parser = Parser()
    parser.add_argument_group().add_argument("--files", nargs="+", default=["default"])
    parser.add_mutually_exclusive_group().add_argument("--point", nargs=2, type=float)
    assert parser.parse_args(["--files", "a", "b", "--files", "c"]).files == ["a", "b", "c"]
    assert parser.parse_args(["--point", "1", "2", "--point", "1.0", "2"]).point == [1, 2]
    with pytest.raises(InputError, match="--point is given twice"):
        parser.parse_args(["--point", "1", "2", "--poi", "3", "4"])


@pytest.mark.parametrize("name", COMMANDS)
def test_no_command_has_an_option_that_keeps_only_its_last_value(name):
    command = build_parser(name)._subparsers._group_actions[0].choices[name]
    assert not [action.dest for action in command._actions if isinstance(action, argparse._StoreAction)]
