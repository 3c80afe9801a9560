"""The parts of the router that its links and its calls work on."""

from omniloop.config.live import LiveConfig
from router_service.engines.instance import Instances
from router_service.engines.scheduler import Scheduler
from router_service.log.journal import Journal
from router_service.log.watchers import Watchers
from router_service.store import Store


class Core:
    """None of these touches the network."""

    def __init__(self, config: LiveConfig, store: Store) -> None:
        self.config = config
        self.store = store
        self.watchers = Watchers(store)
        self.journal = Journal(self.watchers)
        self.instances = Instances()
        self.scheduler = Scheduler(config, self.journal, self.instances)
