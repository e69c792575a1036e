"""What only a machine that boots, logs in and shuts down can show. The tests share one pod of two VMs."""

import json

import pytest

from tests.support.jobs import script
from tests.support.pods import eventually
from tests.support.whole_cloud import stored_log
from tests.vm.machine import SLOW, together

SHARES_MEMORY = script("""
    open("/dev/shm/batch", "w").write("a batch")
    print("up")
    while not os.path.exists("/run/gate"):
        time.sleep(0.5)
    print("read", open("/dev/shm/batch").read())
""")
SAVES = script("""
    import signal, subprocess
    loader, terms = subprocess.Popen(["sleep", "1000"]), []
    signal.signal(signal.SIGTERM, lambda *_: terms.append(1))
    print("up")
    while not terms:
        time.sleep(0.2)
    time.sleep(4)
    if not me:
        open("/mnt/data/checkpoint", "w").write("saved")
    open(os.environ["PODPLAY_OUTPUT"] + "/model", "w").write("weights")
    print("saved after", len(terms), "TERM, and the loader", "lives" if loader.poll() is None else "died")
""")


@pytest.fixture(scope="module")
def vms(world):
    world.cloud.add("p", "v4-16")
    together(lambda vm: vm.wait_for_ssh(), world.cloud.workers("p"))
    return world.cloud.workers("p")


def until_up(world, run):
    eventually(lambda: stored_log(world, run, 1).count("up\n") == 2, SLOW)


def log_out(vm):
    """Drops the SSH connections that the controller keeps open, as a closed laptop does."""

    def logins():
        return [each["session"] for each in json.loads(vm.ssh("loginctl -o json") or "[]") if each["user"] == "ada"]

    vm.ssh(f"loginctl kill-session --kill-who=leader {' '.join(logins())}")
    eventually(lambda: not logins(), SLOW)


def test_a_detached_job_outlives_its_login_and_keeps_its_shared_memory(world, vms):
    run = world.user.start(SHARES_MEMORY)
    until_up(world, run)
    together(log_out, vms)  # the image has KillUserProcesses=yes
    together(lambda vm: vm.ssh("touch /run/gate"), vms)
    world.user.podplay("wait", run)
    eventually(lambda: stored_log(world, run, 1) == "up\nread a batch\n" * 2, SLOW)


def test_the_kernel_kills_a_task_for_memory(world, vms):
    greedy = script("""
        held = []
        while me:
            held.append(b"x" * (1 << 24))
        time.sleep(1000)
    """)
    # The VM thrashes before the kill, and may not answer for a while.
    run = world.user.start(greedy, "--heartbeat-timeout", SLOW)
    eventually(lambda: b'"failed"' in (world.bucket.read(f"runs/{run}/attempt-1/records/1.json") or b""), SLOW)
    cause = world.user.podplay("wait", run, "--json", code=1).json()["cause"]
    assert (cause["kind"], cause["worker"]) == ("host_memory", 1)


def test_a_disk_fills_to_its_last_block(world, vms):
    filling = script("""
        filler, size = os.open("/var/tmp/filler", os.O_WRONLY | os.O_CREAT), 1 << 30
        while me and size >= 1024:
            try:
                os.posix_fallocate(filler, os.fstat(filler).st_size, size)
            except OSError:
                size //= 2
        while me:
            with open("checkpoint", "ab") as file:
                file.write(bytes(1 << 16))
        time.sleep(1000)
    """)
    try:
        world.user.run(filling, code=1)
        cause = world.user.status()["cause"]
    finally:
        vms[1].ssh("rm /var/tmp/filler")
    assert (cause["kind"], cause["worker"]) == ("disk_full", 1)


def test_a_shutdown_is_as_gentle_as_a_cancel_and_the_queue_and_the_role_host_hold_after_it(world, vms):
    user, asked = world.user, {"podplay_host": True}
    asked["podplay_mounts"] = [{"path": "/mnt/data", "disk": "/dev/vdb", "format": True}]
    play = user.write(
        "../host.yml", json.dumps([{"hosts": "tpu", "gather_facts": False, "roles": ["podplay.tpu.host"]}])
    )
    apply = ["-i", "inventory.tpu.yml", "-e", json.dumps(asked), "-e", "ansible_pipelining=true"]
    assert "changed=0" not in user.playbook(play, *apply).out
    vms[1].ssh("gpasswd --delete ada google-sudoers")  # so that its job goes to the user's own systemd

    run = user.start(SAVES, "--notify", world.hook.url)
    waiting = user.start(script("print('next', open('/proc/mounts').read().count('/mnt/data'))"), "--queue")
    secret = user.start("", "--queue", "--secret", "TOKEN", TOKEN="a-token-7f3e91c2")
    until_up(world, run)
    units = together(lambda vm: vm.ssh("grep -ho '/.*podplay-.*scope' /proc/[0-9]*/cgroup || true"), vms)
    assert [("podplay-" in each, "/user@" in each) for each in units] == [(True, False), (True, True)]
    together(lambda vm: vm.shut_down(preempted=False), vms)
    assert stored_log(world, run, 1) == "up\nsaved after 1 TERM, and the loader lives\n" * 2
    models = [name for name in world.bucket.names(f"runs/{run}/") if name.endswith("/model")]
    assert [world.bucket.read(name) for name in models] == [b"weights"] * 2
    assert [(body["run"], body["state"]) for body in world.hook.bodies] == [(run, "preempted")]

    together(lambda vm: vm.power_on(), vms)
    eventually(lambda: stored_log(world, waiting, 1) == "next 1\n" * 2, SLOW)  # with no command to wake the daemons
    assert "worker's memory" in user.podplay("wait", secret, code=3).err
    assert vms[0].ssh("cat /mnt/data/checkpoint") == "saved"
    vms[1].ssh("gpasswd --add ada google-sudoers")
    seen = user.podplay("exec", "--json", "--", "ulimit -Hl; findmnt -no SOURCE /mnt/data; stat -c %a /tmp/tpu_logs")
    assert [each["output"].split() for each in seen.json()] == [["unlimited", "/dev/vdb", "1777"]] * 2
    assert user.playbook(play, *apply).out.count("changed=0") == 2


def test_down_after_and_the_queue_outlast_a_killed_daemon_and_the_reboot_of_one_worker(world, vms):
    run = world.user.start(script("print('up'); time.sleep(1000)"), "--down-after")
    waiting = world.user.start("print('next')", "--queue")
    until_up(world, run)
    vms[1].shut_down(preempted=False)
    daemon = "$(grep -lx podplay-daemon /proc/[0-9]*/comm | cut -d/ -f3)"
    vms[0].ssh(f"while grep -qsx podplay-guard /proc/[0-9]*/comm; do sleep 1; done; kill -9 {daemon}")
    vms[1].power_on()
    eventually(lambda: not world.cloud.nodes, 2 * SLOW)
    assert stored_log(world, waiting, 1) == "next\n" * 2
