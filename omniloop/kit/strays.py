"""The names that release 0.1.0 had for what is now in `omniloop.kit.descendants`."""

from omniloop.kit.descendants import IsMarked
from omniloop.kit.descendants import kill_marked_blocking as kill_strays

__all__ = ["IsMarked", "kill_strays"]
