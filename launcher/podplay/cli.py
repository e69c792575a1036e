"""The entry point. It imports little, so that help comes at once."""

from __future__ import annotations

import functools
import gc
import importlib.util
import inspect
import itertools
import keyword
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from . import _verbs
from ._flags import COMMON, FLAGS, Flag
from ._verbs import VERBS, Verb

_MOST_COMPLETED = 2000  # of the latest runs, whose names are read


def _unconverted(parameter: Any, ctx: Any, value: Any) -> Any:
    if parameter.multiple or parameter.nargs == -1:
        return list(value or ())  # the parser gives a tuple, a list or None
    return parameter.callback(ctx, parameter, value) if parameter.callback else value


class _Quick:
    """Our values are all text or switches, and Typer would take 0.2 s to load what converts others."""

    def get_params(self, ctx: Any) -> Any:
        parameters = super().get_params(ctx)  # type: ignore[misc]
        for parameter in parameters:
            parameter.process_value = functools.partial(_unconverted, parameter)
        return parameters


class _Group(_Quick, TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        for heading, names in _verbs.GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(max(map(len, VERBS))), VERBS[name].help) for name in names.split()])


class _Command(_Quick, TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return f"[OPTIONS] {VERBS[str(self.name)].usage}".split()

    def format_options(self, ctx: Any, formatter: Any) -> None:
        rows = {parameter.name.rstrip("_"): parameter.get_help_record(ctx) for parameter in self.get_params(ctx)}
        for heading, names in _verbs.help_sections(str(self.name)).items():
            with formatter.section(heading):
                formatter.write_dl([rows[name] for name in names])


def _parameter(name: str, flag: Flag) -> inspect.Parameter:
    kind: Any = bool if flag.value is None else list[str] | None if flag.many else str | None
    counted = name == "verbose"
    option = typer.Option(
        *flag.spellings.split(), help=flag.help, metavar=flag.value, count=counted, show_default=False
    )
    default = 0 if counted else False if flag.value is None else None
    annotation: Any = Annotated[int if counted else kind, option]
    if keyword.iskeyword(name):
        name += "_"
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def _variables(verb: Verb, flags: dict[str, Any], words: list[str], passed: list[str] | None) -> dict[str, Any]:
    given = {name.rstrip("_"): value for name, value in flags.items() if value not in (None, False, [])}
    if empty := [name for name, value in given.items() if value == ""]:
        raise typer.BadParameter(f"{FLAGS[empty[0]].spellings.split()[-1]} needs a value, and got an empty one.")
    if verb.first and words and not given.keys() & {verb.first, "module", "command"}:
        given[verb.first], words = words[0], words[1:]
    rest = words + (passed or [])
    if rest and not verb.rest:
        raise typer.BadParameter(f"Unexpected argument '{rest[0]}'.")
    if verb.rest and (rest or (verb.rest == "rerun_args" and passed is not None)):  # there a bare `--` means none
        given[verb.rest] = rest
    if verb.offline and "limit" in given:
        raise typer.BadParameter("This verb reads no inventory, so --limit has no hosts to choose from. Use --pod.")
    return {"pod": "practice", **given} if verb.offline and "local" in given else given


def _complete_run(incomplete: str) -> list[str]:
    """Returns the run names and ids for shell completion. It loads nothing of Ansible, and asks no pod."""
    from ansible_collections.podplay.tpu.plugins.plugin_utils.store.repository import RunRepository

    store = RunRepository()
    ids = store.runs()
    names = [job.get("name") for run in ids[:_MOST_COMPLETED] if (job := store.load(run).get("job"))]
    return [word for word in dict.fromkeys([*names, *ids]) if word and word.startswith(incomplete)]


def _init(given: dict[str, Any]) -> None:
    """Carries out `podplay init`, which has no playbook, as it asks no pod."""
    from ansible_collections.podplay.tpu.plugins.plugin_utils.commands import init

    path = Path(given.get("inventory", ["inventory.tpu.yml"])[0])
    init.write(path, given)
    first = "" if given.get("local") else "`podplay up`, then "
    print(f"Wrote {path}. Next: {first}`podplay run SCRIPT`.", file=sys.stderr)


def _install_kernel(given: dict[str, Any]) -> None:
    """Carries out `podplay kernel install`, which has no playbook either."""
    if given.pop("action", None) != "install":
        raise typer.BadParameter("Run `podplay kernel install`. `jupyter kernelspec remove NAME` removes a kernel.")
    if not importlib.util.find_spec("ipykernel"):
        raise typer.BadParameter("The kernel needs ipykernel. Install podplay with its extra, as `podplay[jupyter]`.")
    from ._kernel import install

    print(f"Installed the kernel '{install(given)}'. Choose it for a notebook in your project.", file=sys.stderr)


def _add(app: typer.Typer, name: str, verb: Verb, passed: list[str] | None, wanted: bool) -> None:
    def command(words: list[str] | None = None, **flags: Any) -> None:
        given = _variables(verb, flags, words or [], passed)
        if name == "init":
            return _init(given)
        if name == "kernel":
            return _install_kernel(given)
        from ._launch import launch

        code = launch(name, given)
        sys.stderr.flush()
        os._exit(code)  # past ansible-runner's thread, which has nothing left to do

    names = dict.fromkeys(f"{verb.flags} {COMMON}".split()) if wanted else {}
    parameters = [_parameter(flag, FLAGS[flag]) for flag in names]
    if verb.usage:
        complete = _complete_run if verb.first == "run" else None
        words = Annotated[list[str] | None, typer.Argument(hidden=True, autocompletion=complete)]
        parameters.insert(0, inspect.Parameter("words", inspect.Parameter.KEYWORD_ONLY, default=None, annotation=words))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    examples = "\b\nExamples:\n" + "\n".join(f"  podplay {example}" for example in verb.examples)
    app.command(name, cls=_Command, help=verb.help, short_help=verb.help, epilog=examples)(command)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"podplay {version('podplay')}")
        raise typer.Exit


def _top(
    version: bool = typer.Option(False, "--version", callback=_version, is_eager=True, help="Show the version."),
) -> None:
    """Run a JAX or PyTorch program on every worker of a TPU pod."""


def _point_at_separator(argv: list[str]) -> None:
    """An option that is none of ours is most likely meant for the user's own program."""
    if argv[:1] not in (["run"], ["rerun"], ["exec"], ["ssh"]):
        return
    known = {
        word: FLAGS[name]
        for name in f"{VERBS[argv[0]].flags} {COMMON}".split()
        for word in FLAGS[name].spellings.split()
    }
    for before, word in itertools.pairwise(argv):
        is_value = before in known and known[before].value
        option = word.partition("=")[0] if word.startswith("--") else word[:2]
        if word.startswith("-") and option not in (*known, "--help", "-h") and not is_value:
            of_run = any(option in FLAGS[name].spellings.split() for name in VERBS["run"].flags.split())
            ours = f"`podplay run` takes {option}, and `rerun` does not. " if of_run and argv[0] == "rerun" else ""
            print(f"{ours}If {word} is for your own program, put it after `--`.", file=sys.stderr)
            return


def main() -> None:
    if sys.getfilesystemencoding() != "utf-8":  # arguments and paths must mean the same bytes here as in Ansible
        os.execv(sys.executable, [sys.executable, "-P", "-X", "utf8", "-m", "podplay", *sys.argv[1:]])
    gc.set_threshold(200_000, 20, 20)  # see _ansible.py
    argv = sys.argv[1:]
    cut = argv.index("--") if "--" in argv else len(argv)
    app = typer.Typer(
        callback=_top,
        cls=_Group,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
        epilog="\b\nTry it with no TPU, in any git repository:\n  podplay run --local train.py",
    )
    for name, verb in VERBS.items():
        # Building every verb's options would double the start-up time. Completion comes with no arguments.
        _add(app, name, verb, argv[cut + 1 :] if "--" in argv else None, wanted=not argv or argv[0] == name)
    _point_at_separator(argv[:cut])
    try:
        app(argv[:cut], prog_name="podplay")
    except Exception as error:
        from ansible_collections.podplay.tpu.plugins.plugin_utils.model.errors import explained

        problem = explained(error)
        print(problem, file=sys.stderr)
        sys.exit(problem.code)
