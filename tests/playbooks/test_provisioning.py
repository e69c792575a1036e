"""Making pods from where people do it: localhost, a stored inventory, a module."""

import json
import shutil

from tests.support.cloud import ping, stored_inventory
from tests.support.user import ROOT

LIVE = ["-i", "inventory.tpu.yml"]
NEW = ["-e", "podplay_pod=my-tpu", "-e", "podplay_accelerator_type=v4-16"]


def on_localhost(user, tasks, *args, **options):
    play = user.write("play.yml", json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    return user.playbook(play, *args, **options)


def test_the_example_deletes_its_pod_after_a_failed_job(customer, cloud):
    shutil.copy(ROOT / "examples/provision.yml", customer.repo)
    customer.write("job.py", "import pathlib\nraise SystemExit((pathlib.Path.home() / 'welcome.txt').read_text())")
    customer.commit()
    result = customer.playbook("./provision.yml", *LIVE, *NEW, "-e", "podplay_script=job.py", code=2)
    assert "of my-tpu." in result.out
    assert "of my-tpu." in "".join(log.read_text() for log in customer.logs().rglob("*.log"))
    assert not cloud.nodes


def test_the_example_deletes_a_pod_whose_workers_are_lost_or_never_answer(customer, cloud):
    example = (ROOT / "examples/provision.yml").read_text()
    lose = "        - set_fact: {ansible_port: 1}\n        - name: Put your own"
    customer.write("provision.yml", example.replace("        - name: Put your own", lose))
    assert "UNREACHABLE" in customer.playbook("./provision.yml", *LIVE, *NEW, code=4).out
    assert not cloud.nodes
    cloud.real_workers = False
    result = customer.playbook("./provision.yml", *LIVE, *NEW, "-e", "podplay_ssh_timeout=0", code=2)
    assert "The pod my-tpu is deleted" in result.out
    assert not cloud.nodes
    cloud.add("my-tpu")
    assert "my-tpu already" in customer.playbook("./provision.yml", *LIVE, *NEW, code=2).out
    assert cloud.nodes


def test_up_and_recover_from_a_stored_inventory(customer, cloud):
    empty = stored_inventory(customer)
    assert "2 workers answer" in customer.playbook("up", *empty, *NEW, "-e", "podplay_spot=true").out
    stored = stored_inventory(customer)
    assert ping(customer, *stored) == 2
    customer.start("import time; time.sleep(600)")
    cloud.preempt("my-tpu")
    assert "attempt 2" in customer.playbook("recover", *stored).out
    result = customer.playbook("down", *stored, "-e", "podplay_pod=my-tpu", "-e", "podplay_yes=true", code=2)
    assert "is live" in result.out, "the new pod's workers should have been asked"


def test_ordinary_tasks_work_after_the_modules(customer, cloud):
    made = {"podplay.tpu.pod": {"name": "my-tpu", "accelerator_type": "v4-8"}}
    labelled = {"podplay.tpu.pod": {"name": "my-tpu", "labels": {"team": "vision"}, "access": False}}
    result = on_localhost(customer, [made, labelled, labelled])
    assert "ok=3    changed=2" in result.out
    assert "SSH does not work" not in result.err
    assert cloud.node("my-tpu")["labels"]["team"] == "vision"
    assert ping(customer, *LIVE) == 1

    cloud.add("theirs", "v4-8")
    cloud.key_delay, access = 2, {"podplay.tpu.access": {"name": "theirs"}}
    cloud.requests.clear()
    assert "changed=1" in on_localhost(customer, [access], *LIVE, "--check").out
    assert not cloud.changes()
    result = on_localhost(customer, [access, access, {"podplay.tpu.access": {"name": "their"}}], *LIVE, code=2)
    assert "ok=2    changed=1" in result.out
    assert "Did you mean theirs?" in result.out
    assert ping(customer, *LIVE) == 2
