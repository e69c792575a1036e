"""The roles in other people's plays."""

from tests.support.plays import execute, perform, play, role


def test_the_job_role_alone_on_a_group_of_another_name(user, pod):
    user.write("job.py", "print('mine')")
    inventory = user.write("own.json", user.inventory.read_text().replace('"tpu"', '"trainers"'))
    site = user.write(
        "site.yml",
        """
        - hosts: trainers
          gather_facts: false
          roles:
            - {role: podplay.tpu.job, podplay_script: job.py}
          post_tasks:
            - debug: {msg: "state {{ podplay_result.status.state }}"}
        """,
    )
    checked = user.playbook(site, "-i", inventory, "--check").out
    assert "would run job.py" in checked
    assert checked.count("state skipped") == 3
    assert not any((host.root / "runs").exists() for host in pod.hosts)
    out = user.playbook(site, "-i", inventory).out
    assert "[w0-2] mine" in out
    assert out.count("state succeeded") == 3


def test_under_the_free_strategy_each_host_does_its_part_once_and_a_job_is_refused(user):
    count = user.folder / "count"
    user.podplay("exec", "--", f"echo launcher >> {count}", ANSIBLE_STRATEGY="free")
    tasks = [execute(f"echo {word}$PODPLAY_WORKER >> {count}") for word in "ab"]
    played = perform(user, play(*tasks, role("job", vars={"podplay_command": "true"}), strategy="free"), code=2)
    assert sorted(count.read_text().split()) == ["a0", "a1", "a2", "b0", "b1", "b2", *["launcher"] * 3]
    assert "strategy: linear" in played.fatal("node1")
