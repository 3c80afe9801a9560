"""Shows a session's engine, model, effort and permissions as ACP's config options."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from omniloop import v1
from omniloop.acp.updates import Json
from omniloop.capabilities import Capability
from omniloop.errors import OmniloopError
from omniloop.vocabulary import ALL_REASONING_EFFORTS, NATIVE_ROUTE, REASONING_EFFORTS, Sandbox

_PLAN = "plan"
_DEFAULT_EFFORT = "default"
_MODES = {
    Sandbox.READ_ONLY.value: "Read only",
    _PLAN: "Plan first",
    Sandbox.WORKSPACE_WRITE.value: "Edit the workspace",
    Sandbox.DANGER_FULL_ACCESS.value: "Full access",
}
_CATEGORIES = {"model": "model", "effort": "thought_level", "permissions": "mode"}


@dataclass(frozen=True)
class Choices:
    """Each field is a config option of that name."""

    engine: str
    model: str
    effort: str
    permissions: str

    @classmethod
    def of(cls, session: v1.Session) -> Self:
        """Reads those of a session."""
        mode = _PLAN if session.planning else Sandbox.from_wire(session.permissions.sandbox).value
        effort = session.reasoning_effort or _DEFAULT_EFFORT
        return cls(session.engine, session.model or NATIVE_ROUTE, effort, mode)

    @classmethod
    def at_first(cls, given: Mapping[str, Any], settings: v1.Settings) -> Self:
        """Reads arguments of `create_session`, and takes the router's defaults for the rest."""
        return cls(
            given.get("engine") or settings.default_engine,
            given.get("model") or settings.default_model or NATIVE_ROUTE,
            given.get("reasoning_effort") or _DEFAULT_EFFORT,
            _PLAN if given.get("planning") else given.get("sandbox") or Sandbox.READ_ONLY.value,
        )

    def arguments(self, *options: str) -> dict[str, Any]:
        """Returns these options as arguments of `create_session` and `update_session`."""
        is_planning = self.permissions == _PLAN
        each: dict[str, dict[str, Any]] = {
            "engine": {"engine": self.engine},
            "model": {"model": self.model},
            "effort": {"reasoning_effort": "" if self.effort == _DEFAULT_EFFORT else self.effort},
            "permissions": {
                "planning": is_planning,
                "sandbox": None if is_planning else self.permissions,
            },
        }
        return {name: value for it in options or each for name, value in each[it].items()}


@dataclass(frozen=True)
class Catalogue:
    """What there is to choose from."""

    engines: Sequence[v1.Engine]
    models: Sequence[v1.Model]

    def options(self, choices: Choices) -> Json:
        """Returns the config options, and for older editors the permissions as modes."""
        modes = [{"id": mode, "name": name} for mode, name in _MODES.items()]
        options = [
            {
                "id": option,
                "name": option.capitalize(),
                "type": "select",
                "category": _CATEGORIES.get(option, f"_{option}"),
                "currentValue": (current := getattr(choices, option)),
                "options": [
                    {"value": value, "name": name}
                    for value, name in (names | {current: names.get(current, current)}).items()
                ],
            }
            for option, names in self._values(choices).items()
        ]
        return {
            "configOptions": options,
            "modes": {"currentModeId": choices.permissions, "availableModes": modes},
        }

    def changed(self, choices: Choices, option: str, value: str) -> Choices:
        """Returns the choices with one changed. A new engine keeps only what it can use."""
        values = self._values(choices)
        if option not in values:
            raise OmniloopError(f"There is no option {option!r}. Choose from {', '.join(values)}.")
        # A route serves more models than its table lists.
        if value not in values[option] and not (option == "model" and "/" in value):
            raise OmniloopError(
                f"Unknown {option} {value!r}. Choose from {', '.join(values[option])}."
            )
        new = replace(choices, **{option: value})
        if new.engine == choices.engine:
            return new
        values = self._values(new)
        routes = {model.partition("/")[0] for model in values["model"]} - {NATIVE_ROUTE}
        return replace(
            new,
            model=new.model if new.model.partition("/")[0] in routes else NATIVE_ROUTE,
            effort=new.effort if new.effort in values["effort"] else _DEFAULT_EFFORT,
        )

    def context_window(self, model_id: str) -> int:
        """Returns a model's size in tokens, or 0."""
        return next((it.description.context_window for it in self.models if it.id == model_id), 0)

    def _values(self, choices: Choices) -> dict[str, dict[str, str]]:
        engine = next((it for it in self.engines if it.id == choices.engine), v1.Engine())
        capabilities, efforts = engine.description.capabilities, [_DEFAULT_EFFORT]
        if Capability.REASONING_EFFORT in capabilities:
            efforts += (
                ALL_REASONING_EFFORTS if Capability.RELAY in capabilities else REASONING_EFFORTS
            )
        models = {it.id: it.id for it in self.models if engine.id in it.engines}
        return {
            "engine": {it.id: _name_of(it) for it in self.engines},
            "model": {**models, NATIVE_ROUTE: "The engine's own login"},
            "effort": {effort: effort.capitalize() for effort in efforts},
            "permissions": _MODES,
        }


def _name_of(engine: v1.Engine) -> str:
    return (engine.description.display_name or engine.id) + " (unavailable)" * (
        not engine.available
    )
