"""`omniloop-engine-pi`, or `python -m engine_pi`."""

from engine_pi.engine import PiEngine
from omniloop.kit.service import serve


def main() -> None:
    """Serves until it is told to stop."""
    serve(PiEngine)


if __name__ == "__main__":
    main()
