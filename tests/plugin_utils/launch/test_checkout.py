"""How code gets to the workers."""

import hashlib
import re
import shutil

import pytest

SHOW = "print(open('data.txt').read())"


def shown(result):
    return result.out.removeprefix("[w0-2] ").strip()


def tree_of(host, user):
    return max(host.root.glob("projects/*/slot-0/tree"), key=lambda tree: (tree / ".git/HEAD").stat().st_mtime)


def fingerprint(folder):
    return {path: hashlib.sha256(path.read_bytes()).hexdigest() for path in folder.rglob("*") if path.is_file()}


def test_a_commit_by_hash_tag_or_branch_and_the_tree_as_seen(user):
    user.write("job.py", SHOW)
    user.write("data.txt", "old")
    user.write("gone.txt", "")
    old = user.commit()
    user.git("tag", "-a", "0123456", "-m", "looks like a number")
    user.git("branch", "123e456")
    user.write("data.txt", "new")
    user.commit()
    for revision in (old[:8], "0123456"):
        assert shown(user.podplay("run", "job.py", "--commit", revision)) == "old"
    assert "[w0-2] old" in user.playbook("run", "-e", "script=job.py", "-e", "commit=123e456").out
    line = 'test "$(git rev-parse HEAD)" = $PODPLAY_COMMIT && git status --short && echo $PODPLAY_COMMIT'
    assert shown(user.podplay("run", "--command", line, "--commit", old)) == old

    user.write("data.txt", "staged")
    user.git("add", "data.txt")
    user.write("data.txt", "edited")
    user.write("fresh file.txt", "")
    user.write(".gitignore", "*.key\n*.bin")
    user.write("a.key", "")
    user.write("data/b.bin", "")
    (user.repo / "gone.txt").unlink()
    before = fingerprint(user.repo / ".git")
    listing = user.podplay("run", "--command", "echo $(cat data.txt) * data/*", "--include", "data")
    assert shown(listing) == "edited data data.txt fresh file.txt job.py data/b.bin"
    assert "with uncommitted changes" in listing.err
    assert fingerprint(user.repo / ".git") == before


def test_a_relaunch_does_no_work_and_keeps_what_the_job_wrote(user, pod):
    user.write(
        "app/pyproject.toml",
        '[project]\nname = "app"\nversion = "1"\n[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"',
    )
    user.write("app/src/app/__init__.py", "WORD = 'one'")
    user.write("app/big.txt", "".join(hashlib.sha256(bytes(n)).hexdigest() for n in range(3000)))
    user.write("app/go.py", "import app\nopen('kept', 'a').write(app.WORD)\nprint(open('kept').read())")
    assert shown(user.podplay("run", "app/go.py")) == "one"

    again = user.playbook("run", "-e", "script=app/go.py").out
    assert "[w0-2] oneone" in again
    assert all(f"{stage} in place" in again for stage in ("uv: 0.13.15,", "checkout:", "venv:"))
    assert len(re.findall(r"\[node2\]", again)) == 1, "only the last task runs for each host"

    user.write("app/src/app/__init__.py", "WORD = 'two'")
    edited = user.podplay("run", "go.py", cwd=user.repo / "app")
    assert shown(edited) == "oneonetwo"
    assert re.search(r"checkout 3/3 +(\d+ B|\d\.\d kB) sent\nvenv +3/3 +in place", edited.err)


def test_what_a_job_wrote_over_the_code_is_set_aside(user, pod):
    user.write("data.txt", "ours")
    user.run("open('data.txt', 'w').write('changed')\nopen('later.txt', 'w').write('result')")
    user.write("later.txt", "now tracked")
    result = user.run(SHOW)
    assert shown(result) == "ours"
    assert "moved aside" in result.err
    aside = tree_of(pod[2], user).parent / "displaced"
    assert sorted(path.read_text() for path in aside.glob("*/*")) == ["changed", "result"]


def test_output_in_a_folder_that_becomes_a_link_is_set_aside(user, pod):
    user.write("results/deep/kept.txt", "ours")
    user.run("open('results/deep/kept.txt', 'a').write('!')\nopen('results/checkpoint', 'w').write('weights')")
    shutil.rmtree(user.repo / "results")
    (user.repo / "results").symlink_to("/nowhere")
    assert "moved aside" in user.run("import os; assert os.path.islink('results')").err
    (aside,) = (tree_of(pod[2], user).parent / "displaced").glob("*/results")
    assert [(aside / name).read_text() for name in ("checkpoint", "deep/kept.txt")] == ["weights", "ours!"]


def test_a_damaged_checkout_is_repaired(user, pod):
    user.write("data.txt", "sound")
    user.run(SHOW)
    trees = [tree_of(host, user) for host in pod.hosts]
    shutil.rmtree(trees[0] / ".git/objects/pack")
    (trees[1] / ".git/podplay-index").write_text("garbage")
    (trees[2] / ".git/podplay-index.lock").touch()
    assert shown(user.run(SHOW + " # edited")) == "sound"


def test_damage_in_the_store_that_shows_only_on_a_worker_heals(user, pod):
    user.write("big.txt", "".join(hashlib.sha256(bytes(n)).hexdigest() for n in range(3000)))
    user.write("data.txt", "sound")
    user.run(SHOW)
    (pack,) = user.home.glob(".local/state/podplay/code/*.git/objects/pack/*.pack")
    pack.chmod(0o600)
    with pack.open("r+b") as file:
        file.seek(50_000)
        file.write(bytes(100))
    shutil.rmtree(tree_of(pod[1], user))
    assert shown(user.run(SHOW)) == "sound"


@pytest.fixture
def with_submodule(user):
    library = user.folder / "library"
    user.git("init", "-q", library)
    (library / "data.txt").write_text("from the submodule")
    user.commit(library)
    user.git("submodule", "add", "../library", "lib")
    user.write("job.py", "print(open('lib/data.txt').read())")
    user.commit()
    return user


def test_submodules_as_seen_at_a_commit_and_from_a_url(with_submodule):
    user = with_submodule
    user.write("lib/data.txt", "edited inside")
    assert shown(user.podplay("run", "job.py")) == "edited inside"
    assert shown(user.podplay("run", "job.py", "--commit", "HEAD")) == "from the submodule"
    by_url = user.podplay("run", "job.py", "--repo", f"file://{user.repo}", cwd=user.home)
    assert shown(by_url) == "from the submodule"


def test_lfs_files_arrive_or_the_user_is_told(user):
    user.git("lfs", "install", "--local")
    user.git("lfs", "track", "data.txt")
    user.write("data.txt", "large content")
    user.write("job.py", SHOW)
    user.commit()
    assert "git-lfs" in user.git("show", "HEAD:data.txt")
    assert shown(user.podplay("run", "job.py", "--commit", "HEAD")) == "large content"
    user.write("data.txt", "edited content")
    assert shown(user.podplay("run", "job.py")) == "edited content"
    user.write("data.txt", "never fetched")
    user.commit()
    shutil.rmtree(user.repo / ".git/lfs/objects")
    assert "git lfs fetch" in user.podplay("run", "job.py", "--commit", "HEAD", code=3).err


def test_workers_can_fetch_from_the_origin(user):
    user.write("big.txt", "".join(hashlib.sha256(bytes(n)).hexdigest() for n in range(3000)))
    user.write("job.py", SHOW)
    user.commit()
    user.git("clone", "-q", "--bare", ".", "../origin.git")
    user.git("remote", "add", "origin", f"file://{user.folder}/origin.git")
    user.git("fetch", "-q")
    user.write("data.txt", "unpushed")
    user.commit()
    result = user.podplay("run", "job.py", "--fetch", "origin")
    assert shown(result) == "unpushed"
    assert re.search(r" (\d+ B|\d\.\d kB) sent", result.err)


def test_too_much_code_is_refused_with_the_largest_files(user):
    with (user.repo / "weights.bin").open("wb") as file:
        file.truncate(600_000_000)
    assert "weights.bin (600.0 MB)" in user.run("", code=2).err
