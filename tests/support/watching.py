"""An emulated cloud with all that an unattended run needs."""

import contextlib
from types import SimpleNamespace

from tests.support.bucket import EVERYTHING, FakeBucket
from tests.support.compute_emulator import ComputeEmulator
from tests.support.scheduling import Scheduling


class _Rights(dict):
    """The bucket honours the tokens of the emulator's accounts, for as long as those are valid."""

    def __init__(self, cloud):
        super().__init__({None: EVERYTHING})
        self._cloud = cloud

    def get(self, token):
        return EVERYTHING if token in self._cloud.tokens else super().get(token)


@contextlib.contextmanager
def whole_cloud(folder, env):
    with contextlib.ExitStack() as stack:
        bucket = stack.enter_context(contextlib.closing(FakeBucket()))
        cloud = stack.enter_context(contextlib.closing(ComputeEmulator(folder / "cloud", {**env, **bucket.env})))
        scheduling = stack.enter_context(contextlib.closing(Scheduling(cloud)))
        bucket.rights = _Rights(cloud)
        yield SimpleNamespace(cloud=cloud, bucket=bucket, scheduling=scheduling)


def everything_in(world):
    """But the store."""
    return [*world.cloud.nodes, *world.cloud.queues, *world.cloud.things, *world.scheduling.left()]
