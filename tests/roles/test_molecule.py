"""The set-up roles under molecule. Each has a worker of its own, so that none leans on another."""

import re
import sys

from tests.support.jobs import needs_root
from tests.support.pods import throwaway_root
from tests.support.user import ROOT

PRODUCTS = {
    "uv": "~/.podplay",
    "checkout": "~/.podplay/projects",
    "venv": "~/.podplay/resolutions",
    "host": "/etc/security/limits.d/90-podplay.conf",
}


@needs_root
def test_each_role_converges_is_idempotent_and_is_truthful_in_check_mode(user, new_pod, tmp_path):
    roles = list(PRODUCTS)
    pod = new_pod(len(roles), wrapper=lambda number: throwaway_root(tmp_path) if roles[number] == "host" else ())

    def own(host):
        role = roles[pod.hosts.index(host)]
        return {"tpu_pod": role, "role_under_test": role, "role_product": PRODUCTS[role]}

    user.write("requirements.txt", "tiny")
    variables = {"podplay_repo": user.repo, "podplay_driver_logs": "/run/tpu_logs"}
    result = user.shell(
        *(sys.executable, "-m", "molecule", "test", "-s", "setup_roles"),
        cwd=ROOT,
        MOLECULE_GLOB="tests/molecule/*/molecule.yml",
        MOLECULE_EPHEMERAL_DIRECTORY=str(user.folder / "molecule"),
        ANSIBLE_HOME=str(user.home / ".ansible"),
        TEST_INVENTORY=str(pod.write_inventory("roles", own, ansible_python_interpreter="python3", **variables)),
        NO_COLOR="1",
        ANSIBLE_SSH_ARGS="-o ControlMaster=no",
        ANSIBLE_PIPELINING="true",
    )
    for number, role in enumerate(roles):
        # In check mode, for real, again, and in check mode again.
        changed = [count != "0" for count in re.findall(rf"node{number} +: ok=\d+ +changed=(\d+)", result.out)]
        assert changed == [True, True, False, False], f"{role}: {result}"
    assert list(pod[roles.index("venv")].root.glob("projects/*/slot-0/envs/*/lib/*/site-packages/tiny"))
