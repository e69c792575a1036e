"""A user of the emulator, and the real gcloud pointed at it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.support.emulator import PROJECT, ZONE
from tests.support.user import ROOT, User

QUICK = Path(__file__).with_name("quick")  # programs that take the place of slow ones


def cloud_user(folder, cloud):
    """One who has set gcloud's project and zone, and nothing else. The emulator's workers have CPUs and no root."""
    config = folder / "gcloud"
    env = {"CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": f"{cloud.endpoint}/", "CLOUDSDK_CONFIG": str(config)}
    user = User(folder, {**cloud.env, **env, "ANSIBLE_REMOTE_PORT": str(cloud.ssh_port)})
    user.env["PATH"] = f"{QUICK}:{user.env['PATH']}"
    (config / "configurations").mkdir(parents=True)
    (config / "active_config").write_text("work")
    (config / "configurations/config_work").write_text(f"[core]\nproject = {PROJECT}\n[compute]\nzone = {ZONE}\n")
    user.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\n")
    user.write("group_vars/tpu.yml", "podplay_platform: cpu\npodplay_host: false\npodplay_preemption_wait: 20\n")
    return user


def stored_inventory(user, **of_all):
    """The arguments for the inventory as AWX has it: exported on another machine, and replayed by a script."""
    elsewhere = {"HOME": str(user.folder / "sync"), "LOGNAME": "awx"}
    exported = user.shell("ansible-inventory", "-i", "inventory.tpu.yml", "--list", "--export", **elsewhere).json()
    exported["all"].setdefault("vars", {}).update(of_all)
    data = user.write("../stored/hosts.json", json.dumps(exported))
    script = user.write("../stored/hosts", f"#!/bin/sh\ncat {data}\n")
    script.chmod(0o755)
    return ["-i", script]


def log_in(customer, vm):
    """Opens a login with no terminal, as an editor does."""
    argv = ["ssh", "-F", os.devnull, "-i", customer.home / ".ssh/google_compute_engine", "-p", str(vm.port)]
    argv += ["-o", "StrictHostKeyChecking=no", "-o", f"UserKnownHostsFile={os.devnull}", "-q", vm.address, "echo; cat"]
    login = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    assert login.stdout.readline()
    return login


def ping(user, *args, **options):
    """How many workers answer Ansible's own module, each over a new connection."""
    argv = ["ansible", "tpu", "-m", "ping", "-e", f"ansible_python_interpreter={sys.executable}", *args]
    return user.shell(*argv, **{"ANSIBLE_SSH_ARGS": "-C", "ANSIBLE_PIPELINING": "1", **options}).out.count("pong")


def prepare_gcloud(user, cloud):
    """The variables that keep gcloud at the emulator. One of its probes ignores them, so it needs `isolated` too."""
    assert os.environ.get("PODPLAY_TEST_ISOLATED")
    (user.folder / "gcloud/gce").write_text("False")
    return {
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_AUTH_ACCESS_TOKEN": "dummy",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        "CLOUDSDK_CORE_DISABLE_PROMPTS": "1",
        "CLOUDSDK_SURVEY_DISABLE_PROMPTS": "true",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": f"{cloud.endpoint}/compute/v1/",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_OSLOGIN": f"{cloud.endpoint}/",
    }


def isolated(*args):
    """Runs Python with these arguments with mounts of its own, and a network that has nothing but loopback."""
    argv = ["unshare", "--net", "--mount", "sh", "-c", 'ip link set lo up && exec "$@"', "-", sys.executable, *args]
    return subprocess.run(argv, cwd=ROOT, env={**os.environ, "PODPLAY_TEST_ISOLATED": "1"}).returncode
