"""What the command line hands on. We step around part of Typer, so CI runs this with its oldest and newest releases."""

import subprocess
import sys

import pytest

SHOW = """
import sys, types
from podplay import cli

def launch(verb, given):
    print(repr(sorted(given.items())), flush=True)
    return 0

sys.modules["podplay._launch"] = types.SimpleNamespace(launch=launch)
cli.main()
"""


def typed(*argv):
    done = subprocess.run([sys.executable, "-c", SHOW, *argv], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.mark.parametrize(
    ("line", "given"),
    [
        ("status", {}),
        ("status r1 --json", {"run": "r1", "json": True}),
        ("run a.py -d -vv", {"script": "a.py", "detach": True, "verbose": 2}),
        ("run a.py one -- --two", {"script": "a.py", "script_args": ["one", "--two"]}),
        ("run a.py --env A=1 --env B={{b}} -i x", {"script": "a.py", "env": ["A=1", "B={{b}}"], "inventory": ["x"]}),
        ("rerun r1 --", {"run": "r1", "rerun_args": []}),
    ],
)
def test_only_what_was_typed_is_handed_on_and_several_values_are_a_list(line, given):
    assert typed(*line.split()) == repr(sorted(given.items()))


def test_the_help_and_the_version():
    assert "--restarts" in typed("run", "--help")
    assert "doctor" in typed("--help")
    assert typed("--version").startswith("podplay 0.")
