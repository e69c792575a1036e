from ansible_collections.podplay.tpu.plugins.plugin_utils.model import accelerators


def test_gke_has_v3_under_two_names_and_no_v2():
    labels = [accelerators.parse(kind).gke for kind in ("v3-8", "v3-32", "v2-8")]
    assert labels == ["tpu-v3-device", "tpu-v3-slice", None]
