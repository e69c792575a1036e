"""Whole commands on Compute Engine's pods, from an empty home."""

import getpass
import json
import os
import shutil

from tests.plugin_utils.cloud import test_contract
from tests.plugin_utils.cloud.test_access import WHERE, addresses, program
from tests.support.cloud import cloud_user, isolated, prepare_gcloud
from tests.support.compute_emulator import ComputeEmulator, metadata_of
from tests.support.emulator import PROJECT, ZONE
from tests.support.pods import eventually

cloud = test_contract.cloud
JOB = """
import os, pathlib, time
print("attempt", os.environ["PODPLAY_ATTEMPT"], flush=True)
time.sleep(600 * (os.environ["PODPLAY_ATTEMPT"] == "1"))
"""


def outside(cloud, name):
    return [vm["networkInterfaces"][0]["accessConfigs"][0]["natIP"] for vm in cloud.vms(name)]


def test_the_life_of_a_spot_slice(customer, cloud):
    (customer.repo / "inventory.tpu.yml").unlink()
    customer.podplay("init", "--pod", "seven", "--accelerator-type", "tpu7x-16")
    assert "2 workers answer" in customer.podplay("up", "--spot").err
    assert not [path for _, path in cloud.calls if "setMetadata" in path], "the key goes in at creation"

    customer.write("job.py", JOB)
    customer.commit()
    run = customer.background("run", "--recover", "1", "job.py")
    eventually(lambda: "attempt 1" in run.output.read_text() or run.poll() is not None, 200)
    cloud.take_away("seven")
    assert run.wait(300) == 0, run.output.read_text()
    assert "seven is FAILED" in run.output.read_text()
    assert "attempt 2" in run.output.read_text()
    jobs = [json.loads(path.read_text()) for path in cloud.folder.glob("*/home/.podplay/runs/**/job.json")]
    assert {job["cloud"]["options"]["api"] for job in jobs} == {"compute"}

    customer.podplay("down", "--yes")
    assert not cloud.things


def test_a_slice_of_somebody_elses_making(customer, cloud):
    theirs = "grace:ssh-ed25519 AAAA grace"
    metadata = {"items": [{"key": "ssh-keys", "value": theirs}, {"key": "enable-guest-attributes", "value": "true"}]}
    cloud.add_group("six", "ct6e-standard-4t", "2x4", 2, regional=True, metadata=metadata)
    found = customer.podplay("exec", "--pod", "six", *WHERE)  # though the inventory names no API
    assert addresses(found) == outside(cloud, "six")
    assert "trusted on first use" not in found.err
    for number, vm in enumerate(cloud.vms("six")):
        assert metadata_of(vm)["ssh-keys"].startswith(f"{theirs}\n{getpass.getuser()}:ssh-rsa")
        assert metadata_of(vm)["agent-worker-number"] == str(number)

    assert (
        '"api": "compute"' in customer.shell("ansible", "localhost", "-m", "podplay.tpu.pod_info", "-a", "name=six").out
    )

    cloud.own_vm = cloud.vms("six")[1]
    assert "worker of six" in customer.podplay("down", "--pod", "six", "--yes", code=3).err


def test_workers_that_the_api_does_not_number_are_asked(customer, cloud):
    cloud.numbered = False
    cloud.add_group("six", "ct6e-standard-4t", "2x4", 2)
    assert addresses(customer.podplay("exec", "--pod", "six", *WHERE)) == outside(cloud, "six")
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\napi: compute")
    first = customer.shell("ansible-inventory", "-i", "inventory.tpu.yml", "--host", "six-w0").json()
    assert (first["tpu_external_ip"], first["tpu_api"]) == (outside(cloud, "six")[0], "compute")


def test_os_login_through_a_tunnel(customer, cloud):
    cloud.project_metadata["enable-oslogin"], cloud.profile_user = "TRUE", getpass.getuser()
    cloud.add_vm("lone", networkInterfaces=[{"network": "global/networks/default"}])
    calls, address = customer.folder / "calls", cloud.vms("lone")[0]["networkInterfaces"][0]["networkIP"]
    relay = f"exec 3<>/dev/tcp/{address}/{cloud.ssh_port}; cat <&3 & cat >&3"
    program(customer, "gcloud", f"echo \"$@\" > {calls}\nexec bash -c '{relay}'")
    customer.write("inventory.tpu.yml", "plugin: podplay.tpu.workers\napi: compute\nconnect_with: iap")
    checks = customer.podplay("doctor", "--json", LOGNAME="ada", CLOUDSDK_CORE_ACCOUNT="ada@example.org").json()
    assert {check["check"]: check["state"] for check in checks}["SSH"] == "ok"
    assert "start-iap-tunnel lone " in calls.read_text()
    assert not cloud.compute_changes()


if shutil.which("gcloud") and os.geteuid() == 0:

    def test_the_real_gcloud_sees_what_was_made(request, tmp_path, base_env):
        if not os.environ.get("PODPLAY_TEST_ISOLATED"):
            assert isolated("-m", "pytest", "-q", f"--basetemp={tmp_path}/inner", request.node.nodeid) == 0
            return
        cloud = ComputeEmulator(tmp_path, base_env)
        try:
            cloud.real_workers = False
            user = cloud_user(tmp_path / "ada", cloud)
            env = prepare_gcloud(user, cloud)
            asked = "name=seven accelerator_type=tpu7x-32 api=compute"
            user.shell("ansible", "localhost", "-m", "podplay.tpu.pod", "-a", asked)
            cloud.checked = False  # gcloud's requests are not ours to judge
            vms = user.shell("gcloud", "compute", "instances", "list", f"--project={PROJECT}", **env).out
            assert all(address in vms for address in outside(cloud, "seven"))
            describe = ["gcloud", "compute", "instance-groups", "managed", "describe", "seven", f"--zone={ZONE}"]
            group = user.shell(*describe, "--format=json", **env).json()
            assert (group["targetSize"], group["targetSizePolicy"]) == (4, {"mode": "BULK"})
        finally:
            cloud.close()
