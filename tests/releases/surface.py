"""Describes all that a program can use of omniloop: names, commands, config keys and variables.

Run it once for each release, with that release's Python and from the root of its checkout:

    .venv/bin/python PATH/TO/surface.py > tests/releases/VERSION/surface.json

What it wrote is never changed. It imports nothing from `tests`, so it can describe any release.
"""

import ast
import enum
import inspect
import json
import re
import sys
import tomllib
import typing
from functools import cache, cached_property
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType
from unittest.mock import patch

import click
import msgspec

PUBLIC_MODULES = """
    attachments capabilities channels client config discovery errors failures grammar home ids
    install key_files limits live_config schema_problems schemas status tasks testing
    testing.conformance text usage v1 v1.engine_pb2_grpc v1.router_pb2_grpc vocabulary
    kit.child kit.driver kit.environment kit.jsonrpc kit.native kit.outbox kit.probe kit.redaction
    kit.reports kit.sandbox kit.service kit.session_log kit.strays kit.transcript
"""
_PROTOCOL_METHODS = re.compile(
    r"__(a?enter|a?exit|a?iter|a?next|await|bool|call|contains|getitem|len)__"
)


def describe_release(root, earlier=()):
    """Returns the surface of the checkout at `root`, whose code must be the one that imports.

    It also looks for the `earlier` entries, since a module may now import what it once defined.
    """
    project = tomllib.loads((root / "pyproject.toml").read_text())["project"]
    modules = ["omniloop", *(f"omniloop.{name}" for name in PUBLIC_MODULES.split())]
    engines = project["entry-points"]["omniloop.engines"]
    manual = "".join(page.read_text() for page in (root / "docs").rglob("*.md"))
    surface = {f"module {name}": {} for name in _module_names(root)}
    surface |= {key: {} for key in earlier if key.startswith("module ") and _imports(key[7:])}
    for name in modules:
        surface |= describe_module(import_module(name), name, earlier)
    for name, target in project["scripts"].items():
        surface |= describe_command(_command_of(resolve_name(target)), name)
    surface |= describe_config(import_module("omniloop.config").Config)
    surface |= {f"engine {name}": {"module": module} for name, module in engines.items()}
    surface |= {f"extra {name}": {} for name in project["optional-dependencies"]}
    surface |= {f"variable {name}": {} for name in sorted(re.findall(r"OMNILOOP_[A-Z_]+", manual))}
    statuses = import_module("omniloop.cli.exits").Exit
    return surface | {f"exit status {each.name}": {"value": each.value} for each in statuses}


def _module_names(root):
    paths = (path.relative_to(root).with_suffix("") for path in (root / "omniloop").rglob("*.py"))
    return sorted(".".join(path.parts).removesuffix(".__init__") for path in paths)


def _imports(name):
    try:
        return bool(import_module(name))
    except ModuleNotFoundError:
        return False


def describe_module(module, module_name, earlier=()):
    """Describes each public name of a module, and each public member of its classes."""
    surface = {}
    kept = (name for name in dir(module) if f"python {module_name}.{name}" in earlier)
    for name in sorted({*_public_names(module), *kept}):
        value, key = getattr(module, name), f"python {module_name}.{name}"
        if inspect.isclass(value) and hasattr(value, "DESCRIPTOR"):
            surface[key] = {"kind": "message"}  # `buf breaking` holds its fields.
        elif inspect.isclass(value):
            surface[key] = _describe_class(value)
            surface |= {f"{key}.{member}": about for member, about in _members(value).items()}
        elif inspect.isroutine(value):
            surface[key] = _describe_function(value)
        else:
            surface[key] = {"kind": "value"}
    return surface


def _public_names(module):
    if hasattr(module, "__all__"):
        return module.__all__
    is_generated = module.__name__ == "omniloop.v1"
    own = vars(module).keys() - {"DESCRIPTOR"} if is_generated else _assigned_names(module)
    return (
        name
        for name in own
        if not name.startswith("_")
        and name != "log"
        and not isinstance(value := getattr(module, name), typing.TypeVar | typing.ParamSpec)
        and not inspect.ismodule(value)
    )


def _assigned_names(module):
    names = set()
    for node in _syntax(module).body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            names.add(node.name)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            stored = (each for each in ast.walk(node) if isinstance(each, ast.Name))
            names |= {each.id for each in stored if isinstance(each.ctx, ast.Store)}
    return names & vars(module).keys()


@cache
def _syntax(module):
    return ast.parse(inspect.getsource(module))


def _describe_class(cls):
    about = {"kind": "class"}
    bases = [base.__name__ for base in cls.__mro__[1:-1] if _is_public_base(base, cls)]
    if bases:
        about["bases"] = bases
    if not issubclass(cls, enum.Enum) and (parameters := _parameters(cls)) is not None:
        about["parameters"] = parameters
    if inspect.isabstract(cls):
        about["must_define"] = sorted(cls.__abstractmethods__)
    if issubclass(cls, tuple):
        about["length"] = len(cls._fields)
    if hasattr(cls, "__dataclass_params__"):
        about["frozen"] = cls.__dataclass_params__.frozen
    return about


def _is_public_base(base, cls):
    """A caller relies on a base that it can catch or test for."""
    is_plumbing = base.__module__ in ("abc", "typing") or base.__name__.startswith("_")
    is_near = base.__module__ in ("builtins", cls.__module__)
    return not is_plumbing and (is_near or issubclass(base, BaseException))


def _members(cls):
    if issubclass(cls, enum.Enum):
        members = {name: {"value": repr(each.value)} for name, each in cls.__members__.items()}
    else:
        members = {}
    package = cls.__module__.partition(".")[0]
    for owner in (base for base in cls.__mro__ if base.__module__.partition(".")[0] == package):
        for name in (*vars(owner), *inspect.get_annotations(owner), *_set_on_self(owner)):
            if name not in members and (name[0] != "_" or _PROTOCOL_METHODS.fullmatch(name)):
                members[name] = _describe_member(cls, name)
    return dict(sorted(members.items()))


def _set_on_self(cls):
    return [
        node.attr
        for definition in _syntax(inspect.getmodule(cls)).body
        if isinstance(definition, ast.ClassDef) and definition.name == cls.__name__
        for node in ast.walk(definition)
        if isinstance(node, ast.Attribute)
        and isinstance(node.ctx, ast.Store)
        and getattr(node.value, "id", "") == "self"
    ]


def _describe_member(cls, name):
    member = inspect.getattr_static(cls, name, None)
    if isinstance(member, classmethod | staticmethod):
        return _describe_function(getattr(cls, name)) | {"on_class": True}
    if type(member) is FunctionType:  # `isinstance` would believe a wrapper's `__class__`.
        return _describe_function(member.__get__(cls))
    if hasattr(member, "__wrapped__") and not isinstance(member, property | cached_property):
        # A client's method blocks or not, according to the object that it is looked up on.
        return _describe_function(getattr(object.__new__(cls), name))
    return {"kind": "attribute"}


def _describe_function(function):
    if inspect.iscoroutinefunction(function):
        kind = "coroutine"
    else:
        kind = "async generator" if inspect.isasyncgenfunction(function) else "function"
    return {"kind": kind, "parameters": _parameters(function)}


def _parameters(function):
    """Lists the parameters as Python writes them, with "/" and "*" and without annotations."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # A built-in class, such as `Exception`, gives the constructor.
        return None
    written = []
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and not any(text[0] == "*" for text in written):
            written.append("*")
        name = str(each.replace(annotation=each.empty, default=each.empty))
        written.append(
            name if each.default is each.empty else f"{name}={_stable_repr(each.default)}"
        )
    if unnamed := sum(each.kind is each.POSITIONAL_ONLY for each in parameters):
        written.insert(unnamed, "/")
    return written


def _stable_repr(value):
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


class _Found(BaseException):
    pass


def _command_of(main):
    """Runs an entry point up to the moment when it hands its arguments to click."""

    def stop(command, *_, **__):
        raise _Found(command)

    try:
        with patch.object(click.Command, "make_context", stop):
            main()
    except _Found as found:
        return found.args[0]
    raise AssertionError(f"{main} parsed no arguments.")


def describe_command(command, path, parent=None):
    """Describes a command, its flags and arguments, and its subcommands."""
    context = click.Context(command, parent, **command.context_settings)
    surface, arguments = {f"command {path}": {}}, []
    for parameter in command.get_params(context):
        info = parameter.to_info_dict()
        about = {"type": info["type"]["param_type"], "required": parameter.required}
        about |= {
            key: info["type"][key] for key in ("choices", "min", "max") if key in info["type"]
        }
        about["default"] = info["default"]
        if isinstance(parameter, click.Argument):
            arguments.append(about | {"count": parameter.nargs})
            continue
        about |= {"count": 0 if parameter.is_flag else parameter.nargs, "repeats": info["multiple"]}
        for flag in (*parameter.opts, *parameter.secondary_opts):
            same = parameter.opts if flag in parameter.opts else parameter.secondary_opts
            surface[f"command {path} {flag}"] = about | {"means": same[-1]}
    for number, about in enumerate(arguments, 1):
        surface[f"command {path} <{number}>"] = about
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        surface |= describe_command(command.get_command(context, name), f"{path} {name}", context)
    return surface


def describe_config(table, path=""):
    """Describes each key of a config table, and of the tables in it."""
    surface = {}
    for field in msgspec.structs.fields(table):
        key, inner = f"{path}{field.encode_name}", (field.type, *typing.get_args(field.type))
        tables = [each for each in inner if hasattr(each, "__struct_fields__")]
        about = surface[f"config {key}"] = {"required": field.required}
        if tables:
            infix = ".NAME." if typing.get_origin(field.type) is dict else "."
            surface |= describe_config(tables[0], key + infix)
        elif field.default_factory is not msgspec.NODEFAULT:
            about["default"] = field.default_factory()
        elif not field.required:
            about["default"] = field.default
    return surface


if __name__ == "__main__":
    earlier = json.loads(Path(sys.argv[1]).read_text()) if sys.argv[1:] else {}
    entries = describe_release(Path.cwd(), earlier).items()
    print("{", ",\n".join(f"{json.dumps(k)}: {json.dumps(v)}" for k, v in entries), "}", sep="\n")
