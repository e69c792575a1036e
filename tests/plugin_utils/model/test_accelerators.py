from ansible_collections.podplay.tpu.plugins.plugin_utils.model import accelerators
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.pod import Pod


def test_gke_has_v3_under_two_names_and_no_v2():
    labels = [accelerators.parse(kind).gke for kind in ("v3-8", "v3-32", "v2-8")]
    assert labels == ["tpu-v3-device", "tpu-v3-slice", None]


def test_a_cloud_v6e_8_is_one_vm_or_two():
    def layout(size, slices):
        shape = Pod("p", [], size, "tpu", False, "v6e-8", "2x4", slices, {"pod": {}}).shape()
        return shape.name, shape.workers, shape.worker_bounds

    assert layout(2, 1) == ("v6e-8", 2, (2, 2, 1))
    assert layout(1, 1) == layout(2, 2) == ("v6e-8", 1, (2, 4, 1))
