"""What a newer release has written in a store is neither misread nor overwritten."""

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.reconciler.state_store import StateStore
from ansible_collections.podplay.tpu.plugins.module_utils.store import addresses, run_index
from ansible_collections.podplay.tpu.plugins.module_utils.store.interface import StoreError

RUN, NEWER = "20260101-000000-abcdef", b'{"format": 2, "cancelled": "for now"}'
USES = [
    (f"runs/{RUN}.json", lambda store: run_index.read(store, RUN)),
    (f"runs/{RUN}.json", lambda store: run_index.update(store, RUN, lambda entry: {"cancelled": True})),
    ("pod/watch.json", lambda store: StateStore(store, "pod/").read()),
    ("pod/watch.json", lambda store: StateStore(store, "pod/").replace(lambda state: {"format": 1})),
]


@pytest.mark.parametrize(("name", "use"), USES)
def test_a_newer_format_is_refused_and_left_as_it_is(tmp_path, name, use):
    store = addresses.open_store(str(tmp_path))
    store.write(name, NEWER)
    with pytest.raises(StoreError, match="newer podplay"):
        use(store)
    assert store.read(name).data == NEWER
