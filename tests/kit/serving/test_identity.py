"""One class can serve several engines, since an id and capabilities belong to the instance."""

from functools import partial

from omniloop import v1
from omniloop.capabilities import Capability
from tests.fake_engine import FakeEngine
from tests.kit.in_process import serving


class Configured(FakeEngine):
    def __init__(self, folder, name, capabilities):
        super().__init__(folder)
        self.id, self.capabilities = name, capabilities


async def test_each_instance_has_its_own_id_and_capabilities(tmp_path):
    for name, capabilities in (("one", [Capability.STEER]), ("two", [])):
        (tmp_path / name).mkdir()
        make = partial(Configured, name=name, capabilities=capabilities)
        async with serving(tmp_path / name, make) as service:
            identity = await service.calls.Describe(v1.DescribeRequest(), None)
        assert identity.engine == name
        assert ("steer" in identity.description.capabilities) == bool(capabilities)
