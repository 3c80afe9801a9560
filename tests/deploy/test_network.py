"""The router and the engines on separate machines: mutual TLS, partitions and their healing."""

import json
import subprocess
import time

import pytest
import trustme

from omniloop import v1
from omniloop.client import Client
from omniloop.config import Tls
from omniloop.failures import Code
from omniloop.home.discovery import ROUTER, installed_engines
from omniloop.service.status import Reason
from omniloop.supervisor.process import ROUTER_MODULE, ServiceProcess, module_command
from omniloop.testing import Gate, LocalSystem, Reply, Text
from omniloop.testing.system import ROUTES
from tests.cli.harness import OMNILOOP
from tests.deploy.network import Network
from tests.fake_engine import words
from tests.support import eventually, read_up_to, refused
from tests.systems import ENGINES, FAKE_COMMAND, ROUTES_OF

pytestmark = [pytest.mark.xdist_group("network"), pytest.mark.heavy("It makes network namespaces.")]

TOKENS = {"OMNILOOP_TOKEN": "for-hosts", "OMNILOOP_ENGINE_TOKEN": "for-engines"}
PORTS = {engine: port for port, engine in enumerate(("fake", *ENGINES), 7421)}


def table(name, **keys):
    lines = [f"{key} = {json.dumps(value, default=str)}" for key, value in keys.items()]
    return "\n".join([f"[{name}]", *lines, ""])


class Site:
    """Two machines that share no home. Every connection to either needs a client certificate."""

    def __init__(self, root, model, network):
        self.root, self.network = root, network
        self.front, self.back = network.add("front"), network.add("back")
        self.router = LocalSystem(root / "front", model, [], env=TOKENS)
        self.engines = LocalSystem(root / "back", model, [], env=TOKENS)
        network.callback(self.engines.close)
        network.lend(self.back, model)
        self._authority = trustme.CA()
        self.ca_file = root / "ca.pem"
        self._authority.cert_pem.write_to_path(self.ca_file)
        # The tests reach the router by way of their own loopback.
        self.router_tls = self.issue("router", self.front.ip, "127.0.0.1")
        self.host_tls = self.issue("host", "host.example")
        self.address = network.expose(self.front, 7420)
        self._configure_engines()
        self.configure_router()
        self._start_router()
        self.client = network.enter_context(self.connect(self.host_tls))

    def issue(self, name, *identities, authority=None):
        """The keys of a `tls` table that trusts our authority."""
        certificate = (authority or self._authority).issue_cert(*identities)
        cert_file, key_file = self.root / f"{name}.pem", self.root / f"{name}.key"
        certificate.cert_chain_pems[0].write_to_path(cert_file)
        certificate.private_key_pem.write_to_path(key_file)
        return {"ca_file": self.ca_file, "cert_file": cert_file, "key_file": key_file}

    def connect(self, tls):
        return Client(self.address, token=self.router.token, tls=tls and Tls(**tls))

    def configure_router(self, grace=600, more=""):
        tables = [
            table("router", listen=f"{self.front.ip}:7420", engine_grace_seconds=grace),
            table("router.tls", **self.router_tls),
        ]
        for engine, port in PORTS.items():
            tables.append(table(f"engines.{engine}", addresses=[f"{self.back.ip}:{port}"]))
            tables.append(table(f"engines.{engine}.tls", **self.router_tls))
        self.router.write_config("".join(tables) + more)

    def start(self, *engines):
        for engine in engines:
            self.engines.start(engine, wait=False)
        self.engines.wait_ready()
        self.wait_until(engines, connected=True)

    def wait_until(self, engines, *, connected):
        def state():
            time.sleep(0.2)  # Pings take ten seconds to find a partition, so ask less often.
            listed = (engine for engine in self.client.list_engines() if engine.id in engines)
            return [any(each.connected for each in engine.instances) for engine in listed]

        eventually(lambda: state() == [connected] * len(engines))

    def new_session(self, engine, cwd):
        route = ROUTES_OF.get(engine, ["completions"])[0]
        model = f"{route}/{ROUTES[route][1]}"
        return self.client.create_session(engine=engine, cwd=cwd, model=model).id

    def _configure_engines(self):
        commands = {name: module_command(module) for name, module in installed_engines().items()}
        tls, tables = self.issue("engine", self.back.ip), []
        for engine, port in PORTS.items():
            command = [*self.back.enter, *commands.get(engine, FAKE_COMMAND)]
            listen = f"{self.back.ip}:{port}"
            tables.append(table(f"engines.{engine}", listen=listen, command=command))
            tables.append(table(f"engines.{engine}.tls", **tls))
        self.engines.write_config("".join(tables))

    def _start_router(self):
        command = [*self.front.enter, *module_command(ROUTER_MODULE)]
        with (log := self.root / "router.log").open("wb") as file:
            process = ServiceProcess(ROUTER, command, self.router.env, log=file)
        self.network.callback(process.kill)
        eventually(lambda: "serving" in log.read_text() or process.has_exited)
        assert not process.has_exited, log.read_text()


@pytest.fixture(scope="module")
def running_site(tmp_path_factory, model):
    root = tmp_path_factory.mktemp("site")
    with Network(root) as network:
        site = Site(root, model, network)
        site.start("fake")
        yield site


@pytest.fixture
def site(running_site):
    yield running_site
    running_site.network.heal(running_site.back)
    running_site.configure_router()


def test_a_short_partition_loses_no_event_prompt_or_cancel(site, workspace):
    client, go = site.client, workspace / "go"
    streaming, hanging, idle = (site.new_session("fake", workspace) for _ in range(3))
    turn = client.prompt(streaming, f"partial Before ; wait {go}; stream 2000")
    doomed = client.prompt(hanging, "partial Waiting; hang")
    for each in (turn, doomed):
        read_up_to(each, "chunk")

    site.network.cut(site.back)
    go.touch()
    # The router has yet to notice, so these two go into a stream that is dead.
    queued = client.prompt(idle, "history")
    client.cancel(hanging)
    site.wait_until(["fake"], connected=False)
    assert client.get_session(streaming).running_turn_id == turn.id
    site.network.heal(site.back)

    assert turn.result().completed
    assert turn.result().text == "Before" + "".join(words(2000))
    assert doomed.result().ended.reason == v1.TURN_END_REASON_CANCELLED
    assert queued.result().text == "history"


def test_past_the_grace_period_a_turn_is_closed_and_its_session_goes_on(site, workspace):
    site.configure_router(grace=0.5)
    client, go = site.client, workspace / "go"
    session = site.new_session("fake", workspace)
    prompt = f"partial Before; wait {go}; say Too late; hang"
    turn = client.prompt(session, prompt)
    while not read_up_to(turn, "chunk").text_delta:
        pass

    site.network.cut(site.back)
    go.touch()
    result = turn.result()
    assert result.ended.reason == v1.TURN_END_REASON_INTERRUPTED
    assert result.ended.failure.code == Code.ENGINE_CRASHED
    assert "out of reach" in result.ended.failure.message
    assert (result.text, result.messages[-1].interrupted) == ("Before", True)
    site.network.heal(site.back)

    assert client.prompt(session, "history").result().text == f"{prompt[:200]}|history"
    assert [event for event in client.watch(session) if event.turn_id == turn.id] == result.events


@pytest.mark.engines(*ENGINES)
def test_the_real_engines_ride_out_a_short_partition_and_resume_after_a_long_one(
    site, model, phrase, workspace
):
    client = site.client
    site.start(*ENGINES)
    sessions = {engine: site.new_session(engine, workspace) for engine in ENGINES}

    def cut_in_mid_answer(name):
        held = {}
        for engine, session in sessions.items():
            gate = Gate()
            script = model.on(f"{phrase} {name} {engine}", Reply("So ", gate, Text(words(200))))
            held[engine] = client.prompt(session, script.phrase), script, gate
        for turn, _, _ in held.values():
            read_up_to(turn, "chunk")
        site.network.cut(site.back)
        return held.values()

    held = cut_in_mid_answer("short")
    for _, _, gate in held:
        gate.open()
    site.wait_until(ENGINES, connected=False)
    site.network.heal(site.back)
    for turn, script, _ in held:
        assert turn.result().completed
        assert turn.result().text == "So " + "".join(words(200))
        assert len(script.requests) == 1

    site.configure_router(grace=0.5)
    held = cut_in_mid_answer("long")
    for turn, _, _ in held:
        assert turn.result().ended.reason == v1.TURN_END_REASON_INTERRUPTED
    site.network.heal(site.back)
    later = model.on(f"{phrase} again", "Still here.")
    for (engine, session), (_, script, _) in zip(sessions.items(), held, strict=True):
        script.requests[0].wait_hung_up()
        assert client.prompt(session, later.phrase).result().text == "Still here."
        assert f"{phrase} short {engine}" in later.requests[-1].user_text


@pytest.fixture
def tls_faults(site):
    """Wrong `tls` tables for a client, by what is wrong."""
    stranger = trustme.CA()
    stranger.cert_pem.write_to_path(wrong_ca := site.root / "stranger-ca.pem")
    return {
        "wrong-ca": {**site.host_tls, "ca_file": wrong_ca},
        "no-certificate": {"ca_file": site.ca_file},
        "strange-certificate": site.issue("stranger", "host.example", authority=stranger),
    }


def test_router_and_engine_talk_only_with_the_right_certificates(site, tls_faults):
    addresses = [f"{site.back.ip}:{PORTS['fake']}"]
    more = table("engines.plaintext", addresses=addresses)
    more += table("engines.allowed-plaintext", addresses=addresses, allow_plaintext=True)
    for name, tls in {**tls_faults, "right": site.host_tls}.items():
        more += table(f"engines.{name}", addresses=addresses) + table(f"engines.{name}.tls", **tls)
    site.configure_router(more=more)

    def problems():
        listed = {engine.id: engine.problem.message for engine in site.client.list_engines()}
        return "right" in listed and "not reached it yet" not in str(listed) and listed

    problem = eventually(problems)
    # The same process answers under every name, so to learn its id is to have been let in.
    assert "It serves the engine 'fake'" in problem["right"]
    assert "needs TLS. Add [engines.plaintext.tls]" in problem["plaintext"]
    assert "CERTIFICATE_VERIFY_FAILED" in problem["wrong-ca"]
    for name in (*tls_faults, "allowed-plaintext"):
        assert f"Check [engines.{name}.tls] at both ends" in problem[name]


def test_a_host_gets_in_only_with_the_right_certificates(site, tls_faults):
    for tls in (*tls_faults.values(), None):
        advice = "the certificates" if tls else "whether it needs TLS"
        with site.connect(tls) as client, refused(Reason.UNREACHABLE, advice):
            client.list_engines()


def test_nothing_serves_or_calls_in_plaintext_off_loopback(site, tmp_path):
    env = {**site.router.env, "OMNILOOP_HOME": str(tmp_path)}
    address = f"{site.back.ip}:7400"
    for command in (
        [*module_command(ROUTER_MODULE), "--listen", address],
        [*FAKE_COMMAND, "--listen", address],
        [OMNILOOP, "engines"],
    ):
        done = subprocess.run(
            [*site.back.enter, *command],
            env={**env, "OMNILOOP_ADDRESS": address},
            capture_output=True,
            text=True,
            timeout=60,
            check=False,
        )
        assert done.returncode == 1
        assert done.stderr.startswith(f"Error: {address} is not on loopback, so it needs TLS.")
        assert done.stderr.count("\n") == 1
