"""Joins one conversation to the relay, and puts the relay's knowledge into its reports."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TypeVar

from omniloop import v1
from omniloop.kit import reports
from omniloop.kit.driver import Engine, SessionSpec
from omniloop.kit.redaction import Redactor
from omniloop.kit.relay.caller import Caller, ReportTo
from omniloop.kit.relay.formats.responses_request import OPENAIS_OWN
from omniloop.kit.relay.outgoing import Target
from omniloop.kit.relay.server import Relay
from omniloop.models import cost_of
from omniloop.vocabulary import Api

Spec = TypeVar("Spec", bound=SessionSpec)

_TRANSLATION_LIMITS = (
    "Tools that only the agent's own provider can run, such as its web search, are not offered.",
    "PDF files are not passed on.",
)


class Routing:
    """Lasts as long as its conversation."""

    def __init__(
        self,
        relay: Relay,
        engine: Engine,
        spec: SessionSpec,
        redactor: Redactor,
        report: ReportTo,
    ) -> None:
        assert spec.route
        # A router of release 0.1.0 describes no model, and let every model have images.
        model = spec.model_description or v1.ModelDescription(images=True)
        api = engine.api_for(spec.route, spec.model)
        target = Target(spec.route, model, api, spec.reasoning_effort, cache_key=spec.id)
        self.caller = Caller(target, redactor, report)
        self._relay = relay

    def admit(self, spec: Spec) -> Spec:
        """Opens the relay to the conversation. Returns the spec for its driver, with no secret."""
        route = self.caller.target.route
        provider = v1.Route(name=route.name, api=route.api, base_url=route.base_url)
        provider.max_retries = route.max_retries
        return replace(spec, route=self._relay.admit(self.caller), provider=provider)

    def close(self) -> None:
        """Refuses the conversation's calls from now on."""
        self._relay.revoke(self.caller)

    def describe(self, selected: v1.RouteSelected) -> None:
        """Makes the driver's account, which ends at the relay, say where the calls really go."""
        target = self.caller.target
        route, model = target.route, target.model
        selected.api, selected.base_url = route.api, route.base_url
        if route.api_key_command:
            selected.credential = "api_key_command"
        if target.is_translated:
            selected.translated_from = target.engine_api
            selected.limits.extend(_TRANSLATION_LIMITS)
            if route.api == Api.OPENAI_COMPLETIONS and model.provider in OPENAIS_OWN:
                selected.limits.append(
                    "In this API, OpenAI shows no reasoning, and may turn it off."
                )
        if not model.images:
            selected.limits.append("The model is sent no images.")

    def adjusted(
        self, report: reports.Report, agent: str | None = None
    ) -> Iterator[reports.Report]:
        """Gives a report the relay's cost, or its account of a failure."""
        match report:
            case reports.InSubagent(key, inner):
                yield from (reports.InSubagent(key, each) for each in self.adjusted(inner, key))
            case reports.Billed(usage):
                yield reports.Billed(self._priced(usage, agent))
            case reports.ReplyDiscarded() if error := self.caller.error_of(agent):
                yield reports.ReplyDiscarded(error.words)  # The agent only saw the relay hang up.
            case reports.Notice("retry"):
                pass  # The relay has announced this retry, with its time.
            case reports.TurnDone() | reports.TurnFailed():
                if agent is None and (cost := self.caller.take_cost()) is not None:
                    yield reports.Billed(v1.Usage(cost_usd=cost))
                error = self.caller.end_turn(agent)
                if error and isinstance(report, reports.TurnFailed):
                    report = reports.TurnFailed(
                        error.code, error.words, report.checkpoint, error.reset_at
                    )
                yield report
            case _:
                yield report

    def _priced(self, usage: v1.Usage, agent: str | None) -> v1.Usage:
        priced = v1.Usage()
        priced.CopyFrom(usage)
        if agent is None and (cost := self.caller.take_cost()) is not None:
            priced.cost_usd = cost
        elif self.caller.has_costs:
            priced.ClearField("cost_usd")  # This is the agent's own figure for the same calls.
        return priced


def as_seen_by_agent(route: v1.Route) -> v1.Route:
    """Returns the part of a route that cannot change without the agent being opened again."""
    fixed = ("name", "api", "base_url", "region", "context_window", "max_output_tokens", "betas")
    retries = ("max_retries", "max_busy_retries")
    return v1.Route(**{name: getattr(route, name) for name in (*fixed, *retries)})


def priced(report: reports.Report, prices: Sequence[v1.Price]) -> reports.Report:
    """Gives a bill its cost. This is for calls on an agent's own login, which pass no relay."""
    if isinstance(report, reports.InSubagent):
        return reports.InSubagent(report.key, priced(report.report, prices))
    if not isinstance(report, reports.Billed):
        return report
    usage = v1.Usage(cost_usd=cost_of(report.usage, prices))
    usage.MergeFrom(report.usage)
    return reports.Billed(usage)
