"""Inventories as Windows saves them."""

import pytest
from podplay._launch import launch


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_that_ansible_trips_on_is_named(tmp_path, capsys, encoding):
    path = tmp_path / "hosts.ini"
    path.write_text("[tpu]\r\n", encoding=encoding)
    assert launch("status", {"inventory": [str(path)]}) == 2
    assert f"{path}, which begins with a byte order mark. Save it as UTF-8 without" in capsys.readouterr().err
