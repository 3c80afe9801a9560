"""Lets `python -m omniloop.cli` stand for `omniloop`."""

from omniloop.cli import main

main()
