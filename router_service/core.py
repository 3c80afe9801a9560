"""The parts of the router that its links and its calls work on."""

from omniloop.live_config import LiveConfig
from router_service.instance import Instances
from router_service.journal import Journal
from router_service.scheduler import Scheduler
from router_service.store import Store
from router_service.watchers import Watchers


class Core:
    """None of these touches the network."""

    def __init__(self, config: LiveConfig, store: Store) -> None:
        self.config = config
        self.store = store
        self.watchers = Watchers(store)
        self.journal = Journal(self.watchers)
        self.instances = Instances()
        self.scheduler = Scheduler(config, self.journal, self.instances)
