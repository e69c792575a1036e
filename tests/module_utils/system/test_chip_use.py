import contextlib
import socket
import threading

import pytest
from ansible_collections.podplay.tpu.plugins.module_utils.system import chip_use, protobuf
from hypothesis import given
from hypothesis import strategies as st

from tests.support.libtpu_metrics import DUTY, TOTAL, USED, serving

NOTHING = ([], [])


@pytest.mark.parametrize("local_credentials", [False, True])
def test_a_real_grpc_server_is_understood(local_credentials):
    metrics = {USED: {1: 30 << 30, 0: 0}, TOTAL: {1: 32 << 30, 0: 32 << 30}, DUTY: {1: 97.5, 0: 0.0}}
    with serving(metrics, local_credentials) as port:
        memory, duty = chip_use.of_tpus([port], timeout=60)
    assert memory == [{"device": 0, "used": 0, "total": 32 << 30}, {"device": 1, "used": 30 << 30, "total": 32 << 30}]
    assert duty == [{"device": 0, "percent": 0.0}, {"device": 1, "percent": 97.5}]


def test_every_port_is_asked_and_what_none_has_is_left_out():
    odd = {USED: {0: 6, 1: 7}, DUTY: {0: float("nan"), 1: "N/A", 2: -1.0}}
    with socket.socket() as closed, serving({USED: {0: 5}}) as first, serving(odd) as second:
        closed.bind(("127.0.0.1", 0))
        memory, duty = chip_use.of_tpus([closed.getsockname()[1], first, second], timeout=60)
    assert (memory, duty) == ([{"device": 0, "used": 5, "total": None}, {"device": 1, "used": 7, "total": None}], [])


@pytest.mark.parametrize("reply", [None, b"", b"HTTP/1.1 400 Bad Request\r\n\r\n", bytes(1 << 18)], ids=range(4))
def test_another_program_on_the_port_gives_nothing(reply):
    def serve():
        with contextlib.suppress(OSError), server.accept()[0] as client:
            client.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as server:
        if reply is not None:
            threading.Thread(target=serve, daemon=True).start()
        assert chip_use.of_tpus([server.getsockname()[1]], timeout=0.4) == NOTHING


@given(st.binary(max_size=30))
def test_a_damaged_message_is_read_or_refused(message):
    with contextlib.suppress(ValueError):
        assert len(protobuf.fields(message, 1)) <= len(message) // 2


def test_nvidia_smi_is_read_where_it_knows(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert chip_use.of_gpus() == NOTHING
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\necho 'NVIDIA-SMI has failed, as it could not reach the driver.'; exit 9")
    program.chmod(0o755)
    assert chip_use.of_gpus() == NOTHING
    asked = "--query-gpu=index,utilization.gpu,memory.used,memory.total --format=csv,noheader,nounits"
    program.write_text(f'#!/bin/sh\n[ "$*" = "{asked}" ] || exit 2\necho "0, 93, 2, 4\n1, [N/A], 3, [N/A]"')
    assert chip_use.of_gpus() == (
        [{"device": 0, "used": 2 << 20, "total": 4 << 20}, {"device": 1, "used": 3 << 20, "total": None}],
        [{"device": 0, "percent": 93}],
    )
