"""The roles in other people's plays."""

import json


def test_the_job_role_alone_on_a_group_of_another_name(user, pod):
    user.write("job.py", "print('mine')")
    inventory = user.write("own.json", user.inventory.read_text().replace('"tpu"', '"trainers"'))
    play = user.write(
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
    checked = user.playbook(play, "-i", inventory, "--check").out
    assert "would run job.py" in checked
    assert checked.count("state skipped") == 3
    assert not any((host.root / "runs").exists() for host in pod.hosts)
    out = user.playbook(play, "-i", inventory).out
    assert "[w0-2] mine" in out
    assert out.count("state succeeded") == 3


def test_a_strategy_that_ignores_run_once_never_repeats_a_command(user):
    count = user.folder / "count"
    user.podplay("exec", "--", f"echo >> {count}", ANSIBLE_STRATEGY="free")
    task = {"import_role": {"name": "podplay.tpu.workers", "tasks_from": "exec"}}
    play = {"hosts": "tpu", "gather_facts": False, "strategy": "free", "tasks": [task]}
    site = user.write("site.yml", json.dumps([{**play, "vars": {"podplay_argv": f"echo >> {count}"}}]))
    assert "strategy: linear" in user.playbook(site, code=2).out
    assert count.read_text() == "\n" * 3
