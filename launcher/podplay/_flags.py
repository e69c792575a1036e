"""The command's flags. Unless it is listed in LAUNCHER, a flag only sets the variable podplay_NAME."""

from __future__ import annotations

from typing import NamedTuple


class Flag(NamedTuple):
    spellings: str
    help: str
    value: str | None = None  # what its value is called; None for a switch
    many: bool = False


FLAGS = {
    "inventory": Flag("-i --inventory", "An inventory. By default ./inventory.tpu.yml.", "PATH", many=True),
    "pod": Flag("--pod --tpu-name", "The pod's name.", "NAME"),
    "zone": Flag("-z --zone", "The pod's zone. By default gcloud's.", "ZONE"),
    "project": Flag("-p --project", "The Google Cloud project. By default gcloud's.", "ID"),
    "local": Flag("--local", "Use the practice pod, on this machine's CPU."),
    "accelerator_type": Flag("--accelerator-type", "The pod's type, such as v4-32.", "TYPE"),
    "limit": Flag("--limit", "Ansible's host pattern, such as pod_NAME.", "PATTERN"),
    "extra_vars": Flag("-e --extra-vars", "Ansible's extra variables.", "VARS", many=True),
    "vault_password_file": Flag("--vault-password-file", "The file with Ansible Vault's password.", "FILE"),
    "verbose": Flag("-v --verbose", "Show Ansible's output. Repeat it for more."),
    "json": Flag("--json", "Print the result as JSON."),
    "dry_run": Flag("--dry-run", "Say what would be done, and do nothing."),
    "yes": Flag("-y --yes", "Do not ask."),
    "force": Flag("--force", "Also end what belongs to someone else."),
    "worker": Flag("-w --worker", "Only these workers: 0, 1,4, 1-3 or all.", "LIST"),
    "script": Flag("--script", "The script, if it is not given as the first argument.", "FILE"),
    "module": Flag("-m --module", "Run a module, as python -m does.", "MODULE"),
    "command": Flag("--command", "Run a program or shell line.", "LINE"),
    "config": Flag("--config", "Check that FILE is in the code, and pass on --config FILE.", "FILE"),
    "commit": Flag("--commit", "A hash, tag or branch. By default the tree as you see it.", "REV"),
    "repo": Flag("--repo", "A path or URL. By default the current folder's repository.", "REPO"),
    "include": Flag("--include", "Also send these files, which git ignores.", "PATTERN", many=True),
    "fetch": Flag("--fetch", "With `origin`, workers fetch pushed code themselves.", "FROM"),
    "python": Flag("--python", "The job's Python version.", "VERSION"),
    "extra": Flag("--extra", "Install this extra of the project.", "NAME", many=True),
    "group": Flag("--group", "Install this dependency group.", "NAME", many=True),
    "uv_args": Flag("--uv-args", "More arguments for uv, in one string.", "ARGS"),
    "post_install": Flag("--post-install", "Run this once in each new environment.", "LINE", many=True),
    "env": Flag("--env", "A variable for the job.", "NAME=VALUE", many=True),
    "env_file": Flag("--env-file", "A file of secrets for the job.", "FILE"),
    "secret": Flag("--secret", "Give the job this variable of yours, as a secret.", "NAME", many=True),
    "detach": Flag("-d --detach", "Print the run's id and return."),
    "replace": Flag("--replace", "Cancel your running job first."),
    "logs_dir": Flag("--logs-dir", "Where logs land. By default ./podplay-logs.", "DIR"),
    "timeout": Flag("--timeout", "End the run after this long, such as 90s or 2h.", "TIME"),
    "stall_timeout": Flag("--stall-timeout", "End the run if nothing is printed for this long.", "TIME"),
    "heartbeat_timeout": Flag("--heartbeat-timeout", "Count a silent worker as lost after this long (60s).", "TIME"),
    "grace": Flag("--grace", "Time to checkpoint between TERM and KILL (30s).", "TIME"),
    "wait_timeout": Flag("--timeout", "Give up after this long, with exit code 124.", "TIME"),
    "follow": Flag("-f --follow", "Keep showing lines until the run ends."),
    "tail": Flag("--tail", "Start with the last N lines of each log.", "N"),
    "process": Flag("--process", "Only these JAX processes, by their index.", "LIST"),
    "all": Flag("--all", "List all the pod's runs."),
    "chips_per_process": Flag("--chips-per-process", "Split each worker into processes of N chips.", "N"),
    "independent": Flag("--independent", "Make the processes separate jobs, as for a sweep."),
    "chips": Flag("--chips", "Only these chips of a single-host TPU, such as 0,1.", "LIST"),
    "framework": Flag("--framework", "jax or torch-xla. By default told from the packages.", "NAME"),
    "image": Flag("--image", "Run in this container image.", "REF"),
    "profile": Flag("--profile", "Let `podplay profile` capture from this run."),
    "seconds": Flag("--seconds", "How long to capture (5). With 0, only gather traces.", "N"),
    "view": Flag("--view", "Open the traces in XProf."),
    "view_port": Flag("--view-port", "XProf's port (8791).", "PORT"),
    "recover": Flag("--recover", "After a preemption, make the pod again and restart, up to N times.", "N"),
    "down_after": Flag("--down-after", "Delete the pod once the logs are collected."),
    "forward": Flag("-L --forward", "Forward a port: PORT, or LOCAL:HOST:REMOTE.", "PORT", many=True),
    "collective": Flag("--collective", "Also run an all-reduce, with this folder's project."),
    "older_than": Flag("--older-than", "What counts as old (7d).", "TIME"),
    "host": Flag("--host", "Prepare the operating system too, as on Cloud TPU workers."),
    "topology": Flag("--topology", "The chips' grid, such as 2x2x4.", "XxYxZ"),
    "slices": Flag("--slices", "The number of slices.", "N"),
    "spot": Flag("--spot", "Use spot capacity."),
    "reserved": Flag("--reserved", "Use reserved capacity."),
    "queued": Flag("--queued", "Wait in line for capacity, as a queued resource."),
    "runtime_version": Flag("--runtime-version", "The workers' image. By default the generation's.", "NAME"),
    "network": Flag("--network", "The VPC network.", "NAME"),
    "subnetwork": Flag("--subnetwork", "The subnetwork.", "NAME"),
    "internal_ips": Flag("--internal-ips", "Give the workers no external addresses."),
    "service_account": Flag("--service-account", "The workers' service account.", "EMAIL"),
    "label": Flag("--label", "A label for the pod.", "KEY=VALUE", many=True),
    "data_disk": Flag("--data-disk", "Attach a disk: NAME, or NAME:ro.", "NAME", many=True),
    "startup_script": Flag("--startup-script", "A script for each worker's boot.", "FILE"),
    "up_timeout": Flag("--timeout", "Stop waiting after this long. The request stays.", "TIME"),
    "dead": Flag("--dead", "Delete every dead pod and queued resource."),
}

LAUNCHER = ("inventory", "local", "limit", "extra_vars", "vault_password_file", "verbose")
COMMON = "inventory pod zone project local accelerator_type limit extra_vars vault_password_file verbose"
