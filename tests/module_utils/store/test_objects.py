import stat

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.gcp import rest
from ansible_collections.podplay.tpu.plugins.module_utils.store import addresses
from ansible_collections.podplay.tpu.plugins.module_utils.store.interface import BadName, Outage, StoreError

from tests.module_utils.store.contract import *  # noqa: F403
from tests.support.bucket import VM_TOKEN


@pytest.fixture(params=["bucket", "folder"])
def objects(request, tmp_path):
    return addresses.open_store(
        request.getfixturevalue("bucket").address if request.param == "bucket" else str(tmp_path)
    )


def test_what_may_pass_is_tried_again_but_not_for_ever(bucket, monkeypatch):
    monkeypatch.setattr(rest.time, "sleep", lambda _: None)
    objects = addresses.open_store(bucket.address)
    bucket.failures = [429, 503, "lost", 408]
    objects.write("a", b"1")
    assert bucket.read("a") == b"1"
    bucket.failures = [503] * 6
    with pytest.raises(Outage, match=r"gs://lab/team cannot be read"):
        objects.read("a")
    assert len(bucket.failures) == 1


@pytest.mark.parametrize(
    ("rights", "remedy"),
    [
        (None, "service account"),
        ({"get", "list", "create"}, "roles/storage.objectUser on gs://lab"),
        ("Provided scope(s) are not authorized", "cloud-platform"),
    ],
)
def test_a_refusal_names_its_remedy(bucket, rights, remedy):
    objects = addresses.open_store(bucket.address)
    objects.write("a", b"")
    bucket.rights[VM_TOKEN] = rights
    with pytest.raises(StoreError, match=remedy) as raised:
        objects.write("a", b"")
    assert not isinstance(raised.value, Outage)


def test_a_rapid_bucket_is_refused_with_what_to_make_instead(bucket):
    bucket.rapid = True
    with pytest.raises(StoreError, match=r"Rapid .* --location=REGION"):
        addresses.open_store(bucket.address).write("a", b"")


def test_a_store_that_is_not_there_is_not_taken_for_an_empty_one_nor_made(bucket, tmp_path):
    for address, remedy in (
        ("gs://typo/team", "create gs://typo --location=REGION --soft-delete-duration=0"),
        (str(tmp_path / "unmounted"), "mount it"),
    ):
        objects = addresses.open_store(address)
        for deed in (lambda o: o.read("a/b"), lambda o: o.list("a/"), lambda o: o.write("a/b", b"")):
            with pytest.raises(StoreError, match=remedy):
                deed(objects)
    assert not (tmp_path / "unmounted").exists()


def test_a_folder_hands_its_mode_down_and_follows_no_link(tmp_path):
    (top := tmp_path / "store").mkdir()
    top.chmod(0o2770)
    objects = addresses.open_store(str(top))
    objects.write("a/b", b"")
    assert [stat.S_IMODE((top / name).stat().st_mode) for name in ("a", "a/b")] == [0o2770, 0o660]
    (top / "a/out").symlink_to(tmp_path)
    with pytest.raises(BadName):
        objects.write("a/out/file", b"")
    assert list(objects.list("a/")) == ["b"]


def test_an_address_is_a_bucket_or_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    given = ["gs://lab", "gs://lab/a/b/", "runs/"]
    assert list(map(addresses.normal, given)) == ["gs://lab", "gs://lab/a/b", str(tmp_path / "runs")]
    for wrong in ("gs://", "gs:/lab", "gs://Lab/x", "gs://lab/../x", "gs://lab//x", "s3://lab/x", ""):
        with pytest.raises(StoreError, match="is neither"):
            addresses.normal(wrong)
