import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.system import posting

from tests.support.webhook import Webhook


@pytest.fixture(autouse=True)
def hasty(monkeypatch):
    monkeypatch.setattr(posting, "_PAUSES", (0, 0, 0))


@pytest.mark.parametrize(
    ("statuses", "taken", "tries"),
    [((503, 429), True, 3), ((500,) * 9, False, 4), ((404,), False, 1), ((302,), False, 1)],
)
def test_only_what_may_pass_is_tried_again(statuses, taken, tries):
    with Webhook(*statuses) as hook:
        assert posting.post(hook.url, {"text": "é"}) is taken
    assert hook.bodies == [{"text": "é"}] * tries


def test_a_bad_url_raises_nothing(tmp_path):
    with Webhook() as closed:
        pass
    for url in ("hunter2", tmp_path.as_uri(), f"{closed.url} x", "http://127.0.0.1:x/", closed.url):
        assert not posting.post(url, {})
