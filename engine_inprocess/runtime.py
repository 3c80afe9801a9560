"""Finds dsh's runtime: the one executable that its Python package holds."""

from pathlib import Path

PACKAGE = "deepseek-harness-runtime-bin"


def executable() -> Path:
    """Returns the runtime's path, or raises `ImportError` or `OSError` if it is not installed."""
    from deepseek_harness_runtime import bundled_runtime_path

    return Path(bundled_runtime_path())
