"""A run whose pod is taken away."""

import json
import re
import shutil
import signal

from tests.support.emulator import ZONE, Refused, now
from tests.support.jobs import GATED, STUBBORN
from tests.support.pods import eventually, send
from tests.support.user import ROOT


def started(cloud, run, attempt=1):
    def printed():
        logs = [host.attempt(run, attempt) / f"worker-{n}.log" for n, host in enumerate(cloud.workers("my-tpu"))]
        return logs and all(log.exists() and "up" in log.read_text() for log in logs)

    eventually(printed)


def test_training_comes_back_twice_and_ends_with_the_same_loss(customer, cloud):
    shutil.copytree(ROOT / "examples", customer.repo, dirs_exist_ok=True)
    customer.write("quick.yaml", "steps: 40\ncheckpoint_every: 5")
    customer.write("slow.yaml", "steps: 40\ncheckpoint_every: 5\nseconds_per_step: 0.25")
    cloud.add("my-tpu", schedulingConfig={"spot": True})
    undisturbed = re.search(r"step 40 loss \S+", customer.podplay("run", "train.py", "--config", "quick.yaml").out)[0]

    bucket = customer.folder / "bucket"
    args = ["train.py", "--config", "slow.yaml", "--recover", "2", "--down-after", "--", "--checkpoint-dir", bucket]
    run = customer.background("run", *args)
    addresses = set()
    for step, admitted_after in ((5, 0), (20, 3)):
        eventually(lambda: f"step {step} " in run.output.read_text() or run.poll() is not None, 300)  # noqa: B023
        addresses.add(cloud.workers("my-tpu")[0].address)
        customer.write("train.py", "raise SystemExit('edited since')")
        cloud.full_zones = {ZONE} if admitted_after else set()
        cloud.preempt("my-tpu", admitted_after)
    eventually(lambda: "Trying again in" in run.output.read_text())
    cloud.full_zones = set()
    assert run.wait(400) == 0, run.output.read_text()
    shown = run.output.read_text()
    assert undisturbed in shown
    assert (shown.count("resumed after step"), shown.count("takes the workers' disks"), len(addresses)) == (2, 1, 2)
    logs = [(customer.logs(attempt) / "worker-0.log").read_text() for attempt in (1, 2, 3)]
    assert all(f"step {step} " in log for step, log in zip((5, 20, 40), logs, strict=True))
    assert json.loads((customer.logs(1) / "status.json").read_text())["state"] == "preempted"
    assert not cloud.nodes


def test_recover_from_cron_twice_at_once(customer, cloud):
    customer.podplay("up", "--pod", "my-tpu", "--accelerator-type", "v4-8", "--queued", "--spot")
    source = "import os; print(os.environ['PODPLAY_ATTEMPT'], len(os.environ['TOKEN']))\n" + STUBBORN
    launch = customer.run(source, "-d", "--recover", "1", "--secret", "TOKEN", TOKEN="12345")
    run = launch.out.strip()
    assert f"`podplay recover {run}`" in launch.err
    assert "needs no recovery" in customer.podplay("recover").err
    cloud.preempt("my-tpu")
    eventually(lambda: not cloud.nodes)
    assert customer.status()["state"] == "preempted"
    assert "secret TOKEN" in customer.podplay("recover", code=2).err

    both = [customer.background("recover", TOKEN="123456") for _ in range(2)]
    assert [each.wait() for each in both] == [0, 0], [each.output.read_text() for each in both]
    started(cloud, run, attempt=2)
    status = customer.status()
    assert (status["run"], status["attempt"], status["state"]) == (run, 2, "running")
    assert customer.podplay("logs").out == "[w0] 2 6\n[w0] up\n"
    assert "spot" in next(iter(cloud.queues.values()))

    cloud.preempt("my-tpu")
    customer.podplay("wait", code=75)
    assert "its 1 recover" in customer.playbook("recover", "-i", "inventory.tpu.yml", code=2).out
    customer.podplay("cancel")
    customer.podplay("recover", "--recover", "9", code=5, TOKEN="123456")


def test_a_bug_is_not_retried_and_a_lost_network_deletes_nothing(customer, cloud):
    cloud.add("my-tpu", "v4-8")
    customer.run("raise KeyError", "--recover", "3", code=1)
    assert "is failed" in customer.podplay("recover").err

    assert "--detach" in customer.run("", "--down-after", "-d", code=2).err
    quick = ["-e", "podplay_reconnect_timeout=1", "-e", "podplay_preemption_wait=0"]
    customer.write("job.py", STUBBORN)
    run = customer.background("run", "job.py", "--recover", "3", "--down-after", *quick)
    eventually(lambda: "] up" in run.output.read_text())
    changes = cloud.changes()
    cloud.trouble = lambda method, path: Refused(403, "Blocked by a proxy")
    cloud.workers("my-tpu")[0].stop()
    assert run.wait() == 4
    assert "not deleted" in run.output.read_text()
    cloud.trouble = lambda method, path: None
    assert "Nothing was changed" in customer.podplay("recover", code=4).err
    assert cloud.changes() == changes


def test_a_live_run_is_not_written_off_while_a_worker_is_out_of_reach(customer, cloud):
    node, gate = cloud.add("my-tpu"), customer.folder / "gate"
    customer.start(GATED, "--", gate)
    node["health"] = "UNHEALTHY_MAINTENANCE"
    cloud.workers("my-tpu")[1].stop()
    assert customer.status(code=4)["state"] == "running"
    del node["health"]
    cloud.workers("my-tpu")[1].start()
    gate.touch()
    customer.podplay("wait")


def test_an_on_demand_pod_that_somebody_deleted_stays_deleted(customer, cloud):
    cloud.add("my-tpu", "v4-8")
    customer.start(STUBBORN, "--recover", "1")
    cloud.preempt("my-tpu", admitted_after=999)
    cloud.nodes.clear()
    assert "somebody deleted my-tpu" in customer.podplay("recover", code=3).err
    assert not cloud.nodes


def test_down_after_collects_earlier_runs_too(customer, cloud):
    cloud.add("my-tpu", "v4-8")
    earlier = customer.start("print('never followed')")
    eventually(lambda: not cloud.workers("my-tpu")[0].processes())
    customer.run("", "--down-after")
    assert not cloud.nodes
    assert (customer.repo / "podplay-logs" / earlier / "attempt-1/worker-0.log").read_text() == "never followed\n"


def test_maintenance_with_ranks_that_exit_0_and_a_shutdown_on_a_pod_that_stays(customer, cloud):
    node, gate = cloud.add("my-tpu", "v4-8"), customer.folder / "gate"
    node["healthDescription"] = f"The TPU had a maintenance event at {now()}"
    customer.run("")
    run = customer.start(GATED, "--", gate)
    node["healthDescription"] = f"The TPU had a maintenance event at {now()}"
    gate.touch()
    assert "maintenance event" in customer.podplay("wait", code=75).err

    gate.unlink()
    customer.podplay("recover")
    started(cloud, run, attempt=2)
    (worker,) = cloud.workers("my-tpu")
    send([worker.outside_pid(worker.record(run, 2)["supervisor_pid"])], signal.SIGTERM)
    customer.podplay("wait", code=75)
    gate.touch()
    customer.podplay("recover", "-e", "podplay_preemption_wait=0")
    assert customer.podplay("wait", "--json").json()["attempt"] == 3
    assert cloud.node("my-tpu") is node
