"""Writes what repeats the tables in the code: the roles' defaults, meta and READMEs, and the reference pages.

`make docs` runs it, and a test fails when a file is out of step.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import yaml
from ansible_collections.podplay.tpu.plugins.plugin_utils.model import naming, settings, values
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
_PRIVATE = ("follow", "verdict")  # as is every task file whose name begins with `_`
# The variables of an entry point's example.
_EXAMPLES: dict[str, dict[str, Any]] = {
    "plan": {"script": "train.py"},
    "checkout": {"repo": "git@git.example.org:team/model.git", "commit": "v1.4"},
    "venv": {"commit": "v1.4", "extra": ["tpu"]},
    "job": {"script": "train.py", "script_args": ["--steps", "1000"], "timeout": "2h"},
    "host": {"apt": ["htop"], "mounts": [{"path": "/data", "bucket": "gs://my-bucket"}]},
    "pod": {"pod": "my-tpu", "accelerator_type": "v5e-16", "spot": True},
    "kubernetes": {"script": "train.py", "commit": "v1.4"},
    "logs": {"tail": 50},
    "wait": {"wait_timeout": "2h"},
    "up": {"pod": "my-tpu", "accelerator_type": "v5e-16"},
    "down": {"pod": "my-tpu", "yes": True},
    "drain": {"reason": "kernel upgrade", "wait": True},
    "exec": {"argv": ["uptime"]},
    "cp": {"paths": ["data.bin", ":data/"]},
    "prune": {"older_than": "1d", "yes": True},
}
_TEXT, _LIST = {"type": "str"}, {"type": "list", "elements": "str"}
# For each way to read a value, the narrowest type that takes all its forms, and what that leaves unsaid.
_TYPES: dict[Any, tuple[dict[str, str], str]] = {
    values.exact: (_TEXT, ""),
    values.text: (_TEXT, ""),
    naming.name: (_TEXT, ""),
    values.seconds: (_TEXT, "Seconds, or a time such as 15m or 2h."),
    values.moment: ({"type": "raw"}, "A date such as 2026-12-01, a date and a time, or how long ago, such as 7d."),
    values.mapping: ({"type": "raw"}, "A mapping."),
    values.texts: (_LIST, ""),
    values.names: (_LIST, ""),
    values.numbers: (_LIST, ""),
    values.flag: ({"type": "bool"}, ""),
    values.count: ({"type": "int"}, ""),
    values.words: ({"type": "raw"}, "A list, or a string that is split as by a shell."),
    values.pairs: ({"type": "raw"}, "A mapping, or a list of NAME=VALUE."),
    values.mappings: ({"type": "raw"}, "A list of mappings, or one."),
}


class _Dumper(yaml.SafeDumper):
    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(
    str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)
)


def _dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, width=100)


def _yaml(value: Any, source: str = "plugin_utils/model/settings.py") -> str:
    return f"---\n# {_NOTE} {source}.\n{_dump(value)}"


def _default(setting: settings.Setting[Any]) -> str:
    return "" if setting.default in (None, [], {}) else json.dumps(setting.default).strip('"')


def _option(setting: settings.Setting[Any]) -> dict[str, Any]:
    """It has no `default`, which Ansible would not apply, and with which it would refuse a null."""
    kind, shape = _TYPES[setting.read]
    choices = f"One of {', '.join(setting.choices)}." if setting.choices else ""
    default = f"By default {_default(setting)}." if _default(setting) else ""
    return {"description": " ".join(filter(None, [setting.about, shape, choices, default])), **kind}


def entry_points(role: str) -> list[str]:
    """Those besides `main`. Each is named after its verb."""
    names = (path.stem for path in (ROOT / "roles" / role / "tasks").glob("*.yml"))
    return sorted(name for name in names if name[0] != "_" and name not in ("main", *_PRIVATE))


def _example(role: str, entry: str) -> str:
    variables = _EXAMPLES.get(role if entry == "main" else entry, {})
    task = {
        "name": ROLES[role] if entry == "main" else VERBS[entry].help.split(". ")[0].rstrip("."),
        "ansible.builtin.import_role": {"name": f"podplay.tpu.{role}"}
        | ({} if entry == "main" else {"tasks_from": entry}),
    }
    return _dump(
        [task | ({"vars": {f"podplay_{name}": value for name, value in variables.items()}} if variables else {})]
    )


def _shown_entry(role: str, entry: str) -> str:
    return "exec" if (role, entry) == ("workers", "main") else entry  # which has no work of its own


def _spec(role: str, entry: str) -> dict[str, Any]:
    if entry == "main":
        about, roles = ROLES[role], (role, "plan", *_ALSO_DOES.get(role, ()))
        used = [setting for setting in settings.table() if setting.role in roles]
    else:  # Ansible renders every variable that is listed, and one for another verb may be undefined here
        verb = VERBS[entry]
        about, names = verb.help.rstrip("."), {*COMMON.split(), *verb.flags.split(), verb.first, verb.rest}
        used = [setting for setting in settings.table() if setting.name in names]
    options = {f"podplay_{setting.name}": _option(setting) for setting in used}
    return {"short_description": about, "examples": _example(role, _shown_entry(role, entry)), "options": options}


def _checked(specs: dict[str, Any]) -> str:
    """What Ansible holds a play to. It reads this file before argument_specs.yml, which is left to `ansible-doc`."""
    lenient = {
        entry: {
            "short_description": spec["short_description"],
            "options": {name: _lenient(option) for name, option in spec["options"].items()},
        }
        for entry, spec in specs.items()
    }
    return (
        f"# {_NOTE} argument_specs.yml, before which Ansible reads it. An empty value means the default,\n"
        "# as after `lookup('env', ...)`, but `bool` and `int` refuse it. So the role's first task checks those.\n"
        + yaml.dump({"argument_specs": lenient}, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=100)
    )


def _lenient(option: dict[str, Any]) -> dict[str, Any]:
    kind = {key: value for key, value in option.items() if key != "description"}
    return {"type": "raw"} if kind["type"] in ("bool", "int") else kind


def _readme(role: str) -> str:
    lines = [f"# podplay.tpu.{role}", f"<!-- {_NOTE} tools/reference.py. -->", "", f"{ROLES[role]}.", ""]
    lines += ["```yaml", _example(role, _shown_entry(role, "main")).rstrip(), "```", ""]
    if entries := entry_points(role):
        lines += [
            "| `tasks_from` | Does |",
            "|---|---|",
            *(f"| `{name}` | {VERBS[name].help} |" for name in entries),
            "",
        ]
    lines += [
        f"`ansible-doc -t role podplay.tpu.{role}` lists its variables. See also",
        "[podplay in your own Ansible](../../docs/ops.md).",
    ]
    return "\n".join(lines) + "\n"


def _meta(role: str) -> dict[str, Any]:
    galaxy, runtime = (yaml.safe_load((ROOT / name).read_text()) for name in ("galaxy.yml", "meta/runtime.yml"))
    about = {"author": galaxy["authors"][0], "description": ROLES[role], "license": galaxy["license"][0]}
    return {"galaxy_info": {**about, "min_ansible_version": runtime["requires_ansible"].removeprefix(">=")}}


def _no_main(role: str) -> list[dict[str, Any]]:
    message = f"The role podplay.tpu.{role} needs `tasks_from`, with one of: {', '.join(entry_points(role))}."
    return [{"name": "Ask for an entry point", "ansible.builtin.fail": {"msg": message}, "tags": [f"podplay_{role}"]}]


def _role_files(role: str) -> dict[str, str]:
    own = [setting for setting in settings.table() if setting.role == role]
    defaults = {f"podplay_{setting.name}": setting.default for setting in own if setting.default is not None}
    specs = {entry: _spec(role, entry) for entry in ("main", *entry_points(role))}
    return {
        f"roles/{role}/README.md": _readme(role),
        f"roles/{role}/defaults/main.yml": _yaml(defaults),
        f"roles/{role}/meta/argument_specs.yml": _yaml({"argument_specs": specs}),
        f"roles/{role}/meta/argument_specs": _checked(specs),
        f"roles/{role}/meta/main.yml": _yaml(_meta(role), "galaxy.yml"),
    }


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
                default = _default(setting) and f"`{_default(setting)}`"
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


def _options_of_run() -> str:
    """The module `run` takes what the verb does, except the flags that its `state` and Ansible's keywords stand for."""
    names = {*VERBS["run"].flags.split(), "script_args", "secrets", "store", "wait_timeout"}
    names -= {"name", "detach", "json", "dry_run"}
    options = {setting.name: _option(setting) for setting in settings.table() if setting.name in names}
    text = yaml.dump({"options": options}, Dumper=_Dumper, sort_keys=False, default_flow_style=None, width=110)
    head = f'"""The options of the module `run`. {_NOTE} plugin_utils/model/settings.py."""'
    return f'{head}\n\n\nclass ModuleDocFragment:\n    DOCUMENTATION = """\n{text}"""\n'


def files() -> dict[str, str]:
    found = {"docs/variables.md": _variables(), "docs/verbs.md": _verbs()}
    found["roles/workers/tasks/main.yml"] = _yaml(_no_main("workers"), "the names of the files beside it")
    found["plugins/doc_fragments/run.py"] = _options_of_run()
    for role in ROLES:
        found.update(_role_files(role))
    return found


if __name__ == "__main__":
    for name, content in files().items():
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / name).write_text(content)
