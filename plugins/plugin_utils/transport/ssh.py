"""Builds a worker's ssh command line. The user's settings come first, since ssh keeps the first value that it meets."""

from __future__ import annotations

import hashlib
import itertools
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from .. import home

# A relaunch within half an hour finds its connections warm, and a dead link is noticed within 20 s.
_OURS = ("ControlMaster=auto", "ControlPersist=30m", "ServerAliveInterval=5", "ServerAliveCountMax=3")


def destination(name: str, options: Mapping[str, Any]) -> str:
    return str(options.get("host", name))


def command(name: str, options: Mapping[str, Any], fallback: Sequence[str]) -> list[str]:
    """Returns ssh's arguments up to the destination. `fallback` has the options of the pod's source."""
    argv = [options.get("ssh_executable", "ssh"), *shlex.split(options.get("ssh_args", ""))]
    settings = [f"ConnectTimeout={options.get('timeout', 10)}"]
    if not options.get("host_key_checking", True):
        settings.append("StrictHostKeyChecking=no")
    if options.get("port"):
        settings.append(f"Port={options['port']}")
    if options.get("remote_user"):
        settings.append(f'User="{options["remote_user"]}"')
    if options.get("private_key_file"):
        settings.append(f'IdentityFile="{os.path.expanduser(options["private_key_file"])}"')
    argv += as_options(settings)
    argv += shlex.split(options.get("ssh_common_args", "")) + shlex.split(options.get("ssh_extra_args", ""))
    argv += fallback
    host = destination(name, options)
    # Named after everything that shapes the connection, so that a changed setting never meets an old one.
    socket = home.sockets() / hashlib.sha256(repr([*argv, host]).encode()).hexdigest()[:24]
    return [*argv, *as_options([*_OURS, f"ControlPath={socket}"]), "--", host]


def control_path(argv: Sequence[str]) -> str | None:
    """Returns the socket of the master that a `command` uses, unless the user's settings choose another or none.

    On macOS it returns None too, as a descriptor can get lost there if its sender closes it before it is received.
    """
    *given, ours, _, _ = argv
    is_overruled = re.search(r"(?i:ControlPath|ControlMaster\W+(no|false))|(^| )-S", " ".join(given))
    return None if is_overruled or sys.platform == "darwin" else ours.partition("=")[2]


def as_options(settings: Sequence[str]) -> list[str]:
    return [word for setting in settings for word in ("-o", setting)]


def config_entry(alias: str, argv: Sequence[str]) -> str:
    """Returns the entry of ~/.ssh/config that logs in as `argv` does, but on a connection of its own."""

    def resolved(*words: str) -> list[str]:
        return subprocess.run([argv[0], "-G", *words], capture_output=True, text=True, check=True).stdout.splitlines()

    def key(setting: str) -> str:
        return re.split(r"[= ]", setting)[0].lower()

    # `ssh -G` adds what flags and the user's own configuration say of the host, but drops a value's quotes.
    given = [value for flag, value in itertools.pairwise(argv) if flag == "-o"]
    usual, known = resolved("-F", os.devnull, alias), {"host", *map(key, given)} - {"identityfile"}
    more = [line for line in resolved(*argv[1:]) if line not in usual and key(line) not in known]
    more = [re.sub(r"^(identityfile) (.*)", r'\1 "\2"', line) for line in more]
    settings = [re.sub(r"^(\w+)=", r"\1 ", each) for each in [*given, *more] if not key(each).startswith("control")]
    return "\n  ".join([f"Host {alias}", *{each.lower(): each for each in settings}.values()])


def non_interactive(argv: Sequence[str], password: str | None) -> tuple[list[str], dict[str, str]]:
    """Returns the same command with no terminal and no questions, and the variables that it needs."""
    if not password:
        return [argv[0], "-T", "-o", "BatchMode=yes", *argv[1:]], {}
    helper = os.path.join(os.path.dirname(__file__), "askpass")
    program = home.sockets() / "askpass"
    if not program.exists():  # a wheel or tarball may have lost the file's mode
        with open(helper, "rb") as source:
            program.write_bytes(source.read())
        program.chmod(0o700)
    env = {"SSH_ASKPASS": str(program), "SSH_ASKPASS_REQUIRE": "force", "PODPLAY_SSH_PASSWORD": password}
    return [argv[0], "-T", "-o", "NumberOfPasswordPrompts=1", *argv[1:]], env
