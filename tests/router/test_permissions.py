"""The operator's defaults and limits for networks, credentials, rules and variables."""

import pytest

from omniloop import v1
from omniloop.client import arguments
from omniloop.config import parse_config
from omniloop.permissions import describe_network
from omniloop.service.status import Reason
from router_service.policy import permissions, restrictions
from tests.support import refused

SAFE = 'network = ["registries", "ours"]\nhide_credentials = true\nhost_sets.Ours = ["*.a.org"]\n'


@pytest.fixture
def config(tmp_path):
    return lambda lines="": parse_config(f"[permissions]\n{lines}", tmp_path / "omniloop.toml")


def made(config, sandbox=None, trust=None, **more):
    given = arguments.permissions(sandbox, None, trust, **more)
    own = permissions.new_permissions(config.permissions, given)
    restrictions.check_permissions(config, own)
    return permissions.in_force(config.permissions, own)


def test_the_configs_values_are_defaults_for_a_sandbox_only(config):
    assert not made(config()).HasField("network")
    safe = made(config(SAFE))
    assert (safe.network.hosts, safe.hide_credentials) == (["registries", "*.a.org"], True)
    own = made(config(SAFE), network="all", hide_credentials=False)
    assert (own.network.mode, own.hide_credentials) == (v1.NETWORK_MODE_ALL, False)
    assert not permissions.first_limit(made(config(SAFE), "danger-full-access"))


def test_front_ends_start_from_the_operators_network_or_else_the_registries(config):
    for lines, network in (("", "registries"), ('network = "None "', "none")):
        safe = permissions.safe_permissions(config(lines).permissions)
        assert (describe_network(safe.network), safe.hide_credentials) == (network, True)


@pytest.mark.parametrize(
    "wider",
    [
        *({"network": it} for it in ("all", "default", "b.org", "a.org")),
        *({"hide_credentials": False}, {"sandbox": "danger-full-access"}, {"trust": True}),
        *({"trust_user_settings": True}, {"allow": "command:make"}),
    ],
    ids=str,
)
def test_required_values_can_be_narrowed_and_not_widened(config, wider):
    required = config(f"{SAFE}require = true")
    made(config(SAFE), **wider)
    with refused(Reason.NOT_ALLOWED, "config"):
        made(required, **wider)
    assert made(required, network="pypi,x.a.org:443").hide_credentials


def test_a_session_from_before_the_requirement_gets_it_too(config):
    earlier = permissions.new_permissions(config().permissions, v1.Permissions())
    assert permissions.in_force(config(f"{SAFE}require = true").permissions, earlier).network.hosts


def test_the_operators_rules_join_the_sessions_and_full_access_cannot_shed_them(config):
    ruled = config('deny = ["Command: git  push"]')
    assert made(ruled, deny="host:A.org").deny.values == ["host:a.org", "command:git push"]
    with refused(Reason.NOT_ALLOWED, "deny rules"):
        made(ruled, "danger-full-access")


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"sandbox": "danger-full-access", "network": "none"}, "Only a sandbox"),
        ({"add_dirs": "/srv"}, "needs the sandbox workspace-write"),
        ({"allow": "git status"}, "must be command:PREFIX"),
        ({"network": "none,a.org"}, "either none"),
    ],
)
def test_what_could_not_hold_is_refused(config, given, words):
    with refused(Reason.INVALID_FIELD, words):
        made(config(), **given)


def test_a_variable_needs_the_operators_leave_and_an_engine_the_capability(client, workspace):
    for more, reason, words in (
        ({"env": {"LD_PRELOAD": "x"}}, Reason.NOT_ALLOWED, "does not list it in `env`"),
        ({"env": {"A B": "x"}}, Reason.INVALID_FIELD, "names of letters"),
        ({"network": "none"}, Reason.NOT_SUPPORTED, "confinement"),
        ({"trust_user_settings": True}, Reason.NOT_SUPPORTED, "user-settings"),
    ):
        with refused(reason, words):
            client.create_session(engine="fake", cwd=workspace, **more)


def test_a_change_names_the_turn_that_does_not_get_it(client, workspace):
    session = client.create_session(engine="fake", cwd=workspace).id
    turn = client.prompt(session, "hang")
    next(iter(turn))
    assert client.update_session(session, sandbox="workspace-write").unchanged_turn_id == turn.id
    assert not client.update_session(session, title="A name").unchanged_turn_id
    client.delete_session(session)
