import sys

import pytest
from ansible_collections.podplay.tpu.plugins.plugin_utils.model.pod import Pod, Worker

from tests.plugin_utils.backends.contract import Contract, Site
from tests.support.user import User


class TestWorkers(Contract):
    @pytest.fixture
    def site(self, tmp_path, base_env):
        user = User(tmp_path / "ada", base_env)
        unset = dict.fromkeys(("claim_dir", "engine", "lock_file", "driver_logs"))
        config = {**unset, "home": "~", "address": "127.0.0.1", "devices": [], "environment": {}}
        workers = [
            Worker(n, f"w{n}", None, None, [sys.executable], user.env, {**config, "root": f"{tmp_path}/w{n}"}, "")
            for n in range(2)
        ]
        return Site(user, Pod("pod", workers, 2, "cpu", False, None, None, 1, None))
