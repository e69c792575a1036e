"""Holds all that passes to and from the emulator's Cloud TPU API to Google's discovery document."""

import pytest

from tests.support.discovery import document


@pytest.fixture
def as_documented(cloud):
    exchanges = []
    cloud.on_answer = lambda *exchange: exchanges.append(exchange)
    yield
    for method, path, query, body, reply in exchanges:
        if path.startswith("/v2/"):
            document("tpu.v2").check_request(method, path, query, body, also=["$alt"])
            document("tpu.v2").check_reply(method, path, reply)
