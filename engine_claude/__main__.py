"""`omniloop-engine-claude`, or `python -m engine_claude`."""

from engine_claude.engine import ClaudeEngine
from omniloop.kit.service import serve


def main() -> None:
    serve(ClaudeEngine)


if __name__ == "__main__":
    main()
