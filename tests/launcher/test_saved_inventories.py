"""Inventories as Windows saves them."""

import pytest
from podplay._launch import launch


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_byte_order_mark_that_ansible_trips_on_is_named(tmp_path, capsys, encoding):
    path = tmp_path / "hosts.ini"
    path.write_text("[tpu]\r\n", encoding=encoding)
    assert launch("status", {"inventory": [str(path)]}) == 2
    said = capsys.readouterr().err
    assert str(path) in said and "byte order mark" in said
