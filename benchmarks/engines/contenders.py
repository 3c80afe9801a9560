"""Starts the contenders for one engine, and sums their figures up."""

from contextlib import ExitStack, contextmanager
from statistics import median

from benchmarks.engines import peer
from benchmarks.engines.agent import Agent
from benchmarks.engines.bare import BARE


class Omniloop(Agent):
    """Uses the shipped client, the router and the engine service, with every default left on."""

    name = "omniloop"

    def __init__(self, client, **options):
        self._client = client
        self._options = options
        self._session_id = None

    def open(self):
        self._session_id = self._client.create_session(**self._options).id

    def ask(self, prompt):
        return self._client.prompt(self._session_id, prompt).text()

    def close(self):
        session_id, self._session_id = self._session_id, None
        if session_id:
            self._client.delete_session(session_id)


class Translating(Omniloop):
    """Is like `Omniloop`, on a route whose API the engine does not speak."""

    name = "translating"

    @staticmethod
    def config(bench):
        return (
            f'[providers.google]\napi = "google"\nbase_url = "{bench.model.base_url("google")}"\n'
        )

    @staticmethod
    def model_for(engine):
        speaks_chat = engine in ("pi", "in-process")
        return "google/gemini-3.5-flash" if speaks_chat else "completions/gpt-4.1"


@contextmanager
def contenders(bench, system, engine, translating):
    """Gives omniloop, the bare engine and, on Pi, sandbox-agent, all in one new repository."""
    workspace = bench.new_folder()
    (workspace / ".git").mkdir()
    with ExitStack() as stack:
        client = stack.enter_context(system.client())
        agents = [
            Omniloop(client, engine=engine, cwd=workspace, model=system.model_for(engine)),
            BARE[engine](bench, workspace),
        ]
        if translating:
            model = Translating.model_for(engine)
            agents.append(Translating(client, engine=engine, cwd=workspace, model=model))
        if engine == "pi" and peer.find_server():
            agents.append(peer.SandboxAgent(bench, workspace))
            stack.callback(agents[-1].stop)
        for agent in agents:
            stack.callback(agent.close)
        yield agents


def compare(bench, sample, translating=False):
    """Yields each engine's id, its contenders' medians, and a note of any cut answers.

    `sample(bench, agents)` yields an agent and a figure, or None for such an answer.
    """
    with bench.system(bench.engines, Translating.config(bench)) as system:
        for engine in bench.engines:
            with contenders(bench, system, engine, translating) as agents:
                figures = {agent.name: [] for agent in agents}
                for agent, figure in sample(bench, agents):
                    figures[agent.name].append(figure)
            yield engine, *summary(figures)


def summary(figures):
    medians, losses = {}, []
    for name, tries in figures.items():
        if whole := [figure for figure in tries if figure is not None]:
            medians[name] = median(whole)
        if lost := len(tries) - len(whole):
            losses.append(
                f"{name} lost text in {lost} of {len(tries)} answers, which are not timed"
            )
    return medians, "; ".join(losses)
