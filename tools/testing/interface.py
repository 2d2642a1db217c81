# SPDX-License-Identifier: GPL-2.0
"""Describe what callers of plugsched can rely on, and find what a later version has lost of it.

As a script, this prints the description of whichever plugsched Python finds, in JSON. It imports
nothing else of this checkout, so that it can describe a release.
"""

import ast
import importlib
import inspect
import json
import pkgutil
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from inspect import Parameter
from types import ModuleType
from typing import Any

import click

Call = tuple[int, list[str]]  # how many arguments go by position, and which go by name
Names = dict[str, list[Call]]  # "name" or "Class.member"; only what can be called has calls

_MANY = 20  # arguments, for a *parameter
_DATA = object()  # stands for a member that only instances have


def _calls(function: Callable[..., object]) -> list[Call]:
    """The shortest and longest call with each number of positions. All others lie between."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # an exception with the built-in constructor
        return [(0, []), (1, [])]
    kinds = {p.kind for p in parameters}
    positional = [p for p in parameters if p.kind <= Parameter.POSITIONAL_OR_KEYWORD]
    keywords = [p for p in parameters if p.kind == Parameter.KEYWORD_ONLY]
    counts = [*range(len(positional) + 1), *[_MANY] * (Parameter.VAR_POSITIONAL in kinds)]
    any_name = ["any_name"] * (Parameter.VAR_KEYWORD in kinds)

    calls: list[Call] = []
    for count in counts:
        rest = positional[count:] + keywords
        shortest = [p.name for p in rest if p.default is Parameter.empty]
        longest = [p.name for p in rest if p.kind != Parameter.POSITIONAL_ONLY] + any_name
        calls += [(count, shortest), (count, longest)]
    return [call for call in calls if _binds(function, call)]


def _binds(function: Any, call: Call) -> bool:
    count, names = call
    try:
        inspect.signature(function).bind(*[None] * count, **dict.fromkeys(names))
    except ValueError:
        return not names
    except TypeError:
        return False
    return True


def _instance_attributes(cls: type) -> Iterator[str]:
    yield from inspect.get_annotations(cls)
    with suppress(OSError, TypeError):  # a class that has no source
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls)))):
            match node:
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    yield name


def _members(cls: type) -> dict[str, Any]:
    """The public ones that the class itself defines, with methods as an instance has them."""
    found: dict[str, Any] = dict.fromkeys(_instance_attributes(cls), _DATA)
    for name, value in vars(cls).items():
        if name not in found and not name.startswith("_"):
            found[name] = partial(value, None) if inspect.isfunction(value) else getattr(cls, name)
    return {name: value for name, value in found.items() if not name.startswith("_")}


def _defined(module: ModuleType) -> Iterator[tuple[str, bool]]:
    """Each name that is not merely imported, and whether it is that of a function or class."""
    for statement in ast.parse(inspect.getsource(module)).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name, True
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
            nodes = (node for target in targets for node in ast.walk(target))
            yield from ((node.id, False) for node in nodes if isinstance(node, ast.Name))


def names(module: ModuleType) -> Names:
    found: Names = {}
    for name, is_callable in _defined(module):
        if name.startswith("_") and name != "__version__":
            continue
        value = getattr(module, name)
        found[name] = _calls(value) if is_callable else []
        if is_callable and inspect.isclass(value):
            for member, part in _members(value).items():
                found[f"{name}.{member}"] = _calls(part) if callable(part) else []
    return found


def _look_up(module: ModuleType, path: str) -> Any:
    name, _, member = path.partition(".")
    value = getattr(module, name)
    if not member:
        return value
    for cls in inspect.getmro(value):
        if member in (members := _members(cls)):
            return members[member]
    raise AttributeError(path)


def lost_names(promised: Names, module: ModuleType) -> Iterator[str]:
    for path, calls in promised.items():
        try:
            value = _look_up(module, path)
        except AttributeError:
            yield f"{path} is gone"
            continue
        if refused := [call for call in calls if not _binds(value, call)]:
            count, keywords = refused[0]
            arguments = ["_"] * count + [f"{keyword}=_" for keyword in keywords]
            yield f"{path}({', '.join(arguments)}) does not bind"
        elif "." in path and not calls and callable(value):
            yield f"{path} has become a method"


def _words(command: click.Command) -> Iterator[tuple[str, click.Parameter]]:
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    for number, argument in enumerate(arguments, 1):
        yield f"argument {number}", argument
    for option in (p for p in command.params if isinstance(p, click.Option)):
        for spelling in (*option.opts, *option.secondary_opts):
            yield spelling, option


def usage(command: click.Command, path: str = "plugsched") -> dict[str, dict[str, int]]:
    """Each verb, option and argument, with how many values it takes and how often."""
    found: dict[str, dict[str, int]] = {path: {}}
    for word, parameter in _words(command):
        found[f"{path}: {word}"] = {
            "values": 0 if getattr(parameter, "is_flag", False) else parameter.nargs,
            "repeats": parameter.multiple,
            "required": parameter.required,
        }
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if verb := command.get_command(context, name):
                found |= usage(verb, f"{path} {name}")
    return found


def lost_usage(promised: dict[str, dict[str, int]], command: click.Command) -> Iterator[str]:
    present = usage(command)
    for word, old in promised.items():
        if word not in present:
            yield f"{word} is gone"
        elif old and old["values"] != present[word]["values"]:
            yield f"{word} takes another number of values"
        elif old and old["repeats"] > present[word]["repeats"]:
            yield f"{word} cannot be repeated"
    for word, new in present.items():
        is_old_verb = word.partition(":")[0] in promised
        if is_old_verb and new.get("required") and not promised.get(word, {}).get("required"):
            yield f"{word} has become required"


def _describe() -> dict[str, object]:
    package = importlib.import_module("plugsched")
    found = (info.name for info in pkgutil.iter_modules(package.__path__, "plugsched."))
    modules = ["plugsched", *(name for name in found if name != "plugsched.__main__")]
    return {
        "file": package.__file__,
        "modules": {name: names(importlib.import_module(name)) for name in modules},
        "usage": usage(importlib.import_module("plugsched.cli").commands),
    }


if __name__ == "__main__":
    print(json.dumps(_describe()))
