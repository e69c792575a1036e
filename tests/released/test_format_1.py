"""What the released code wrote, or left running, is taken over after an upgrade."""

import json
import shutil

from tests.released.interface import RELEASED, holds
from tests.support.jobs import CHECKPOINTING, script
from tests.support.pods import eventually
from tests.support.user import User

EXIT = RELEASED["exit_codes"]

WRITING = script("""
    import tiny
    print("tiny", tiny.VERSION, sys.argv[1], os.environ["A"], "attempt", os.environ["PODPLAY_ATTEMPT"])
    open(os.environ["PODPLAY_OUTPUT"] + "/result", "w").write(f"of {me}")
""")

ERRORS = {
    "tpu_held": "RuntimeError: Unable to initialize backend 'tpu': ABORTED: The TPU is already in use by process with pid 7",
    "hbm": "RuntimeError: RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm",
    "vmem": "RuntimeError: RESOURCE_EXHAUSTED: Ran out of memory in memory space vmem",
    "host_memory": "MemoryError",
    "disk_full": "OSError: [Errno 28] No space left on device",
    "packages": "ModuleNotFoundError: No module named 'flax'",
    "image": "RuntimeError: Unable to initialize backend 'tpu': Failed to get global TPU topology",
    "no_tpu": "RuntimeError: Unable to initialize backend 'tpu': No device found",
    "host_limits": "OSError: [Errno 24] Too many open files",
    "port": "RuntimeError: UNKNOWN: Failed to add port to server",
    "diverged": "RuntimeError: INTERNAL: An unexpected peer shows up in the launch group",
    "chip_fault": "RuntimeError: INTERNAL: SLICE_FAILURE_CHIP_DRIVER_ERROR",
    "never_met": "RuntimeError: DEADLINE_EXCEEDED: /tensorflow.CoordinationService/RegisterTask",
}
STOPS = ("timeout", "stall", "undone", "supervisor", "reboot", "lost")


def check_cause_kinds(user, pod, failed):
    """Gives copies of a failed run's records other ends, which one command then judges."""
    runs = {f"20200101-000000-{number:06}": kind for number, kind in enumerate([*ERRORS, *STOPS])}
    for run, kind in runs.items():
        for number, host in enumerate(pod.hosts):
            place, record = host.attempt(run), host.record(failed)
            place.mkdir(parents=True)
            (task,) = record["tasks"]
            log = host.log(failed).replace("KeyError: 'mine'", ERRORS.get(kind, ""))
            if kind in STOPS:
                record["stop"].update(kind=kind, limit=1)
            elif number == 1:
                task["failed_offset"] = len(log.encode())
            (place / task["log"]).write_text(log)
            (place / "record.json").write_text(json.dumps(record).replace(failed, run))
            (place / "job.json").write_text((host.attempt(failed) / "job.json").read_text().replace(failed, run))
    assert {each["run"]: each["cause"]["kind"] for each in user.status("--all") if each["run"] in runs} == runs


def test_ended_runs_open_and_a_live_one_is_followed_and_cancelled(release, reader, new_pod, base_env):
    pod, user = new_pod(2), reader
    user.inventory = pod.inventory
    earlier = release.used_by(user)
    user.write("requirements.txt", "tiny")
    # Only its stored resolution can bring the older version back.
    succeeded = earlier.run(WRITING, "--json", "--env", "A=b", "--uv-args", "--resolution lowest", "--", "x").json()
    failed = earlier.start(script("if me == 1: raise KeyError('mine')\ntime.sleep(600)"))
    pod.until_over(failed)
    cancelled = earlier.start(CHECKPOINTING)
    pod.until_all_print(cancelled, "up")
    gate = user.folder / "gate"
    waiting = (
        "import threading\n"
        f"def later():\n    while not os.path.exists('{gate}'): time.sleep(0.05)\n    print('later')\n"
        "threading.Thread(target=later, daemon=True).start()\n"
    )
    live = earlier.start(script(waiting) + CHECKPOINTING, "--replace")
    pod.until_all_print(live, "up")
    release.check_that_it_alone_ran_on(pod.hosts)
    assert {host.record(run)["format"] for host in pod.hosts for run in (failed, cancelled, live)} == {1}

    history = [holds("status", status) for status in user.status("--all")]
    assert [(each["run"], each["state"], each["cause"] and each["cause"]["kind"]) for each in history] == [
        (live, "running", None),
        (cancelled, "cancelled", "cancelled"),
        (failed, "failed", "exception"),
        (succeeded["run"], "succeeded", None),
    ]
    assert (history[2]["cause"]["worker"], history[2]["cause"]["summary"]) == (1, "KeyError: 'mine'")
    assert live in user.run("", code=EXIT["not_started"]).err

    follower = user.background("logs", "-f")
    eventually(lambda: "up" in follower.output.read_text())
    gate.touch()
    eventually(lambda: "later" in follower.output.read_text())
    assert holds("status", user.podplay("cancel", "--json").json())["state"] == "cancelled"
    assert follower.wait() == 0
    assert "saved" in follower.output.read_text()
    pod.until_over(live)
    assert all("saved" in host.log(live) for host in pod.hosts)
    user.podplay("wait", code=EXIT["cancelled"])

    check_cause_kinds(user, pod, failed)
    assert "[w1] KeyError: 'mine'" in user.podplay("logs", failed).out
    # Another machine has nothing but the workers' records.
    second = User(user.folder / "second", base_env, pod.inventory)
    second.podplay("collect", succeeded["run"])
    assert (second.logs() / "worker-1/output/result").read_text() == "of 1"
    assert (second.logs() / "worker-1.log").read_text() == "tiny 1.0 x b attempt 1\n"
    assert "[w0-1] tiny 1.0 x b" in second.podplay("rerun", succeeded["run"]).out

    # And this one has nothing but its PODPLAY_HOME.
    eventually(lambda: not any(host.processes() for host in pod.hosts))
    for host in pod.hosts:
        shutil.rmtree(host.root)
    shutil.rmtree(user.repo / ".git")
    user.write("requirements.txt", "tiny==2.0")
    assert user.status(succeeded["run"][-6:])["state"] == "succeeded"
    assert "[w0-1] tiny 1.0 x b" in user.podplay("rerun", succeeded["run"]).out


def test_a_cloud_pod_keeps_its_inventory_its_keys_and_its_blueprint(release, customer, cloud):
    earlier = release.used_by(customer)
    (customer.repo / "inventory.tpu.yml").unlink()
    earlier.podplay("init", "--pod", "my-tpu", "--accelerator-type", "v4-8")
    earlier.podplay("up", "--spot", "--label", "team=vision")
    customer.write("requirements.txt", "tiny==1.0")
    run = earlier.start(WRITING + "time.sleep(600)", "--recover", "1", "--env", "A=b", "--", "x")
    release.check_that_it_alone_ran_on(cloud.workers("my-tpu"))
    first = cloud.node("my-tpu")

    asked = len(cloud.requests)
    assert customer.status()["state"] == "running"
    assert cloud.requests[asked:]
    assert not [path for _, path in cloud.requests[asked:] if "GuestAttributes" in path], (
        "the pinned keys were not used"
    )

    cloud.preempt("my-tpu")
    eventually(lambda: cloud.node("my-tpu")["state"] == "PREEMPTED")
    customer.write("job.py", "raise SystemExit('edited since')")
    assert customer.podplay("wait", "--json", code=EXIT["preempted"]).json()["cause"]["kind"] == "preempted"
    status = holds("status", customer.podplay("recover", "--json").json())
    assert (status["run"], status["attempt"]) == (run, 2)
    log = cloud.workers("my-tpu")[0].attempt(run, 2) / "worker-0.log"
    eventually(lambda: log.exists() and log.read_text() == "tiny 1.0 x b attempt 2\n")
    again = cloud.node("my-tpu")
    assert again["id"] != first["id"]
    for key in ("acceleratorType", "runtimeVersion", "schedulingConfig", "labels"):
        assert again[key] == first[key], json.dumps(again)
