"""What prune deletes, and what it leaves."""

import json
import os
import shutil
import time


def weight(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def test_old_snapshots_go_on_both_sides_but_not_a_colleagues_run_nor_what_is_behind_a_link(user, new_pod):
    pod = new_pod(1)
    user.inventory, root, state = pod.inventory, pod[0].root, user.home / ".local/state/podplay"
    ids = {}
    for name, owner in (("old", "ada"), ("foreign", "bob"), ("young", "ada"), ("current", "ada")):
        (user.repo / "blob").write_bytes(os.urandom(300_000))
        ids[name] = user.run(f"print('{name}')", "--json", PODPLAY_USER=owner).json()["run"]
    (slot,) = root.glob("projects/*/slot-0")
    elsewhere = user.folder / "elsewhere"
    (elsewhere / "envs/data").mkdir(parents=True)
    (slot.parent / "slot-1").symlink_to(elsewhere)
    (slot / "envs/linked").symlink_to(elsewhere)
    long_ago = time.time() - 30 * 86400
    for name in ("old", "foreign", "current"):
        kept = json.loads((path := state / "runs" / ids[name] / "run.json").read_text())
        kept["job"]["created"] = kept["status"]["ended"] = long_ago
        path.write_text(json.dumps(kept))
    for path in [*root.rglob("*"), *state.rglob("*"), elsewhere / "envs/data"]:
        if ids["young"] not in str(path):
            os.utime(path, (long_ago, long_ago), follow_symlinks=False)
    stores = [slot / "tree/.git/objects", state / "code"]

    pruned = user.podplay("prune", "-y", PODPLAY_USER="ada")
    rows = [row.split() for row in pruned.out.splitlines()]
    assert sorted(row[1] for row in rows if row[-1] == "ada") == [f"runs/{ids['old']}", f"runs/{ids['current']}"]
    assert sorted((row[2][:3], row[4]) for row in rows if row[0] == "snapshots") == [
        ("300", "0"),
        ("300", "controller"),
    ]
    assert "1 old run of bob" in pruned.err
    assert "follows no link" in pruned.err
    assert (elsewhere / "envs/data").is_dir()
    assert sorted(path.name for path in root.glob("runs/*")) == [ids["foreign"], ids["young"]]
    assert [weight(store) // 300_000 for store in stores] == [3, 3]
    assert "it was pruned" in user.podplay("rerun", ids["old"], code=3).err

    forced = user.podplay("prune", "-y", "--force", "--json", PODPLAY_USER="ada").json()
    assert [each["owner"] for each in forced if each["kind"] == "run"] == ["bob"]
    assert [weight(store) // 300_000 for store in stores] == [2, 2]
    shutil.rmtree(slot / "tree")
    assert "young" in user.podplay("rerun", ids["young"]).out
