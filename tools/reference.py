"""Writes what repeats the tables in the code: the roles' defaults and argument specs, and the reference pages.

`make docs` runs it, and a test fails when a file is out of step.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import yaml
from ansible_collections.podplay.tpu.plugins.plugin_utils.model import settings
from podplay._flags import COMMON, FLAGS, LAUNCHER
from podplay._verbs import VERBS

ROOT = Path(__file__).parent.parent
ROLES = {
    "plan": "Pins the code, refuses bad input and claims the workers",
    "uv": "Installs a pinned and verified uv",
    "checkout": "Checks out the pinned code",
    "venv": "Installs the same Python and packages on every worker",
    "job": "Starts a job on every worker, follows it and gives its verdict",
    "host": "Prepares the workers' operating system, as root",
    "pod": "Creates or deletes a Cloud TPU pod",
    "kubernetes": "Runs the job as a Kubernetes Job, with the variables of the roles above",
    "workers": "Does the daily chores on a pod's workers",
}
# Used alone, a role first does the work of these, and so takes their variables.
_ALSO_DOES = {
    "plan": ("checkout",),
    "venv": ("uv", "checkout"),
    "job": ("uv", "checkout", "venv"),
    "workers": ("job",),
    "pod": ("uv", "host"),
    "kubernetes": ("uv", "checkout", "venv", "job"),
}
_NOTE = "Written by `make docs` from"


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def _yaml(value: Any) -> str:
    return f"---\n# {_NOTE} plugin_utils/model/settings.py.\n" + yaml.dump(
        value, Dumper=_Dumper, sort_keys=False, width=100
    )


def _option(setting: settings.Setting[Any]) -> dict[str, Any]:
    # The stages read and check each value themselves, and take more spellings than a stricter type here would.
    option = {"description": setting.about, "type": "raw"}
    return option if setting.default is None else {**option, "default": setting.default}


def _role_files(role: str, about: str) -> dict[str, str]:
    own = [setting for setting in settings.table() if setting.role == role]
    used = [setting for setting in settings.table() if setting.role in (role, "plan", *_ALSO_DOES.get(role, ()))]
    options = {f"podplay_{setting.name}": _option(setting) for setting in used}
    defaults = {f"podplay_{setting.name}": setting.default for setting in own if setting.default is not None}
    spec = {"argument_specs": {"main": {"short_description": about, "options": options}}}
    return {f"roles/{role}/meta/argument_specs.yml": _yaml(spec), f"roles/{role}/defaults/main.yml": _yaml(defaults)}


def _variables() -> str:
    short = ", ".join(f"`{name}`" for name in settings.SHORT_FORMS)
    lines = [
        "# Variables",
        f"<!-- {_NOTE} plugins/plugin_utils/model/settings.py. -->",
        "",
        "Set these in `group_vars`, in a play or with `-e`. The values of a pod's first worker hold for the pod; folders,",
        f"devices and addresses are read for each worker. In extra variables only, {short} are short forms.",
        "",
        "Times are seconds, or `90s`, `15m`, `2h`. One value may stand for a list. Quote commits and versions: YAML reads",
        "`0123456` and `3.10` as other numbers, so podplay refuses a number there.",
    ]
    for role, about in ROLES.items():
        if not any(setting.role == role for setting in settings.table()):
            continue
        lines += ["", f"## Role `{role}`", "", f"{about}.", "", "| Variable | Default | Meaning |", "|---|---|---|"]
        for setting in settings.table():
            if setting.role == role:
                default = "" if setting.default in (None, [], {}) else f"`{json.dumps(setting.default).strip(chr(34))}`"
                choices = f" One of {', '.join(f'`{each}`' for each in setting.choices)}." if setting.choices else ""
                lines.append(f"| `podplay_{setting.name}` | {default} | {setting.about}{choices} |")
    return "\n".join(lines) + "\n"


def _flag_table(names: str) -> list[str]:
    rows = ["| Flag | Variable | Meaning |", "|---|---|---|"]
    for name in dict.fromkeys(names.split()):
        flag = FLAGS[name]
        spelled = ", ".join(flag.spellings.split()) + (f" {flag.value}" if flag.value else "")
        rows.append(f"| `{spelled}` | {'' if name in LAUNCHER else f'`podplay_{name}`'} | {flag.help} |")
    return rows


def _verbs() -> str:
    lines = [
        "# Verbs",
        f"<!-- {_NOTE} launcher/podplay/_verbs.py and _flags.py. -->",
        "",
        "`podplay VERB` runs the playbook `podplay.tpu.VERB`, which takes each flag as its variable. `RUN` is a run's id",
        "(`podplay_run`), by default your latest; on the machine that launched it, its start or end will do.",
        "`podplay --install-completion` sets up your shell. Every verb takes:",
        "",
        *_flag_table(COMMON),
    ]
    for name, verb in VERBS.items():
        examples = [f"podplay {example}" for example in verb.examples]
        lines += [
            "",
            f"## {name}",
            "",
            verb.help,
            "",
            "```",
            f"podplay {name} [OPTIONS] {verb.usage}".rstrip(),
            *examples,
        ]
        lines += ["```", *(["", *_flag_table(verb.flags)] if verb.flags else [])]
    return "\n".join(lines) + "\n"


def files() -> dict[str, str]:
    found = {"docs/variables.md": _variables(), "docs/verbs.md": _verbs()}
    for role, about in ROLES.items():
        found.update(_role_files(role, about))
    return found


if __name__ == "__main__":
    for name, content in files().items():
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / name).write_text(content)
