"""Defines `omniloop conformance`."""

import asyncio
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from omniloop import v1
from omniloop.cli.exits import Exit
from omniloop.cli.printable import one_line
from omniloop.cli.screen import Screen, Style
from omniloop.config import Tls, split_address
from omniloop.home import engine_token, find_home, read_secret

if TYPE_CHECKING:
    from omniloop.testing.conformance import Outcome

_FILE = click.Path(dir_okay=False, path_type=Path)
_STYLES: dict[str, Style] = {"kept": "good", "broken": "bad", "skipped": "faint"}
_VERDICT_COLUMNS = 9


@click.command()
@click.argument("address")
@click.option("--token-file", type=_FILE, help="Default: what `omniloop token --engine` prints.")
@click.option("--tls", is_flag=True, help="Use TLS. The three file options imply it.")
@click.option("--ca-file", type=_FILE, help="Who signed the service's certificate.")
@click.option("--cert-file", type=_FILE, help="A client certificate, for mutual TLS.")
@click.option("--key-file", type=_FILE, help="Its key.")
@click.option("--allow-plaintext", is_flag=True, help="Do without TLS off loopback.")
@click.option("--cwd", metavar="DIR", help="The sessions' workspace. Default: a temporary one.")
@click.option(
    "--timeout",
    type=click.IntRange(1, 3600),
    default=60,
    metavar="SECONDS",
    help="How long to wait for any one thing. Default: 60.",
)
def conformance(
    address: str,
    token_file: Path | None,
    tls: bool,
    ca_file: Path | None,
    cert_file: Path | None,
    key_file: Path | None,
    allow_plaintext: bool,
    cwd: str | None,
    timeout: int,
) -> None:
    """Check an engine service against the contract.

    It plays the router, so the service must have none. It also plays the model, on loopback, so
    run it on the service's machine. The exit status is 1 if a promise is broken.
    """
    from omniloop.testing.conformance import Target, Verdict, check_service

    try:
        split_address(address := address.strip())
    except ValueError as error:
        raise click.UsageError(f"ADDRESS: {error}", click.get_current_context()) from None
    if (cert_file is None) != (key_file is None):
        raise click.UsageError(
            "--cert-file and --key-file go together", click.get_current_context()
        )
    token = read_secret(token_file) if token_file else engine_token(find_home())
    files = Tls(cert_file, key_file, ca_file) if tls or ca_file or cert_file else None

    with Screen() as screen, TemporaryDirectory(prefix="omniloop-conformance-") as scratch:

        def introduce(identity: v1.DescribeResponse) -> None:
            about = identity.description
            name = f"{about.display_name} {about.runtime_version}".strip()
            title = f"Checking {identity.engine} ({name}) at {address}, with a scripted model."
            screen.out((one_line(title), "strong"))

        def show(outcome: "Outcome") -> None:
            verdict = outcome.verdict
            screen.out((verdict.ljust(_VERDICT_COLUMNS), _STYLES[verdict]), outcome.promise)
            if outcome.why:
                screen.out(" " * _VERDICT_COLUMNS, (one_line(outcome.why), _STYLES[verdict]))

        screen.activity("Checking")
        target = Target(address, token, cwd or scratch, files, allow_plaintext, timeout)
        outcomes = asyncio.run(check_service(target, introduce, show))
        tally = Counter(outcome.verdict for outcome in outcomes)
        summary = ", ".join(f"{tally[verdict]} {verdict}" for verdict in Verdict)
        screen.out((f"Promises: {summary}.", "bad" if tally[Verdict.BROKEN] else "good"))
    raise click.exceptions.Exit(Exit.ERROR if tally[Verdict.BROKEN] else 0)
