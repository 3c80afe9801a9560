"""`omniloop conformance` on each real engine, which also makes the table of guards."""

import json

import pytest

from omniloop.testing.conformance import PROMISES
from tests import guard_table
from tests.conformance.conftest import alone, verdicts  # noqa: F401


def test_each_real_engine_keeps_every_promise_and_is_left_clean(alone, engine, workspace):  # noqa: F811
    address, cli = alone(engine)

    output = cli("conformance", address, "--cwd", workspace).stdout

    assert output.startswith(f"Checking {engine} (")
    assert list(verdicts(output, "skipped").values()) == ["It declares both fork and steer."]
    assert output.endswith(f"Promises: {len(PROMISES) - 1} kept, 0 broken, 1 skipped.\n")
    assert not [*cli.system.home.glob("engines/*/sessions/*"), *workspace.iterdir()]
    assert guard_table.column_of(output) == guard_table.published(engine), guard_table.STALE


@pytest.mark.engines("pi")
def test_the_table_says_what_holds_under_landlock(alone):  # noqa: F811
    address, cli = alone(
        "pi", f"[engines.pi]\ncommand = {json.dumps(guard_table.under_landlock())}"
    )

    output = cli("conformance", address, status=1).stdout

    column = guard_table.column_of(output)
    assert column == guard_table.published(guard_table.LANDLOCK), guard_table.STALE
    assert len(verdicts(output, "broken")) == column.count("No")
