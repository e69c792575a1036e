"""The manual's worked examples, and a reader who types them.

A `console` block has commands after `$ `, each with its output. `...` stands for anything, within a line or as lines of its
own, and numbers and ids may differ. A command has to succeed unless the next one is `echo $?`. A block whose first line has
`title="NAME"` is a file of the reader's. `python -m tests.support.manual PAGE` shows what a page's commands print.
"""

import contextlib
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.bucket import EVERYTHING, FakeBucket
from tests.support.cloud import cloud_user
from tests.support.emulator import Emulator
from tests.support.user import BIN, ROOT, worker_environment

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    """Returns the text after each fenced block's backticks, and its content."""
    return re.findall(r"(?ms)^```([^\n]*)\n(.*?)^```$", page.read_text())


def commands(block):
    """Returns each command of a `console` block, with the output that it shows."""
    return re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", block)


def _line_pattern(line):
    parts = (re.escape(re.sub(r"\s+", " ", part)) for part in line.strip().split("..."))
    return re.sub(r"[0-9a-f]{6,}|[0-9]+(?:\\\.[0-9]+)?", "[0-9a-f.]+", ".*".join(parts))


def missing(shown, printed):
    """Returns the lines of the manual that a command did not print. Workers print in any order, so none is required."""
    lines = [" ".join(line.split()) for line in printed.splitlines()]
    wanted = [line for line in shown.splitlines() if line.strip() not in ("", "...")]
    return [line for line in wanted if not any(re.fullmatch(_line_pattern(line), each) for each in lines)]


@contextlib.contextmanager
def reader(folder, env):
    """Yields a user in a copy of examples/, with the pod `my-tpu` of two CPU workers and the bucket gs://my-bucket."""
    with contextlib.closing(FakeBucket("my-bucket")) as bucket:
        bucket.others = EVERYTHING
        with contextlib.closing(Emulator(folder / "cloud", {**env, **bucket.env})) as cloud:
            user = cloud_user(folder / "ada", cloud)
            ignored = shutil.ignore_patterns("uv.lock", ".venv")
            shutil.copytree(ROOT / "examples", user.repo, dirs_exist_ok=True, ignore=ignored)
            with (user.repo / "group_vars/tpu.yml").open("a") as variables:
                variables.write(f"podplay_uv_path: {BIN}/uv\npodplay_min_disk: 1\n")
            user.commit()
            cloud.add("my-tpu", "v4-16")
            yield user


def follow(page, user):
    """Does what a page says. Yields each command, the output that the page shows, and what it printed."""
    code, exported = 0, ""
    for title, content in blocks(page):
        if name := re.search(r'title="(.+)"', title):
            with user.write(name[1], "").open("w") as file:
                file.write(content)
        for command, shown in commands(content) if title == "console" else ():
            assert not code or command == "echo $?", f"The command before `{command}` failed."
            argv = ["bash", "-c", f"{exported}(exit {code}); {command}"]
            output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
            done = subprocess.run(argv, cwd=user.repo, env=user.env, input="", timeout=user.patience, **output)
            code = done.returncode
            exported += f"{command}\n" if command.startswith("export ") else ""
            yield command, shown, done.stdout
    assert not code, "The last command failed."


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch,
        reader(Path(scratch), worker_environment(Path(scratch), "127.0.0.1:9")) as someone,
    ):
        for typed, in_page, in_fact in follow(Path(sys.argv[1]), someone):
            print(f"$ {typed}\n{in_fact}", *(f"NOT PRINTED: {line}\n" for line in missing(in_page, in_fact)), sep="")
