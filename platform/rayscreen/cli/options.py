"""Commands that take their options, with their defaults and their help, from the verbs in `rayscreen.api`."""

import inspect
import logging
from annotationlib import Format, ForwardRef
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from cyclopts import Parameter

from rayscreen import detection
from rayscreen.lanes import body

type Command = Callable[..., int]

_HEADING = "Parameters\n----------\n"
# The help of the options that several commands share.
_SHARED = body.OPTIONS | detection.OPTIONS
_SHARED |= {
    "model": "A model folder.",
    "executor": "Where the work runs: in this process, on Ray, or by a fixed rule.",
    "verbose": "Show Ray's own logs.",
    "json": "Print JSON, and nothing else, on standard output.",
}


def command(
    *verbs: Callable[..., object],
    own: Mapping[str, str] | None = None,
    explained_by: Callable[..., object] | None = None,
) -> Callable[[Command], Command]:
    """Return a decorator that replaces a command's `**options` by the keyword parameters of these verbs.

    `own` gives the help of further options, which take text. Every command also gets `--verbose`. An option's help
    comes from the command's docstring, or else from a verb's, or else from that of `explained_by`.
    """

    def decorate(function: Command) -> Command:
        def run(*arguments: Any, verbose: bool = False, **options: Any) -> int:
            logger = logging.getLogger("rayscreen")
            if verbose and not logger.handlers:
                logger.setLevel(logging.DEBUG)
                logger.addHandler(logging.StreamHandler())
            return function(*arguments, **options)

        declared = {parameter.name: parameter for parameter in _parameters(function)}
        added = {name: _text_option(name) for name in own or ()}
        added |= {
            parameter.name: _for_command_line(parameter)
            for verb in verbs
            for parameter in _parameters(verb)
            if parameter.kind == parameter.KEYWORD_ONLY and not parameter.name.startswith("on_")
        }
        given = added | declared | {"verbose": _parameters(run)[-1]}
        run.__signature__ = inspect.Signature(sorted(given.values(), key=lambda p: p.kind))  # type: ignore[attr-defined]
        run.__annotations__ = {name: parameter.annotation for name, parameter in given.items()}
        summary, _, described = (inspect.getdoc(function) or "").partition(_HEADING)
        shared = (f"{name}\n    {help}" for name, help in (_SHARED | dict(own or {})).items())
        inherited = (
            (inspect.getdoc(verb) or "").partition(_HEADING)[2]
            for verb in filter(None, [explained_by, *reversed(verbs)])
        )
        run.__doc__ = f"{summary.strip()}\n\n{_HEADING}" + "\n".join([*shared, *inherited, described])  # The last wins.
        run.__name__ = function.__name__
        return run

    return decorate


def _parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values()
    return [parameter for parameter in parameters if parameter.kind != parameter.VAR_KEYWORD]


def _text_option(name: str) -> inspect.Parameter:
    kind: Any = list[str] | None if name in detection.REPEATED else str | None
    annotation = Annotated[kind, Parameter(name=f"--{name.rstrip('_').replace('_', '-')}")]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _for_command_line(parameter: inspect.Parameter) -> inspect.Parameter:
    """Return a verb's parameter as an option. What Python takes as a path or an object is given here as text."""
    kind = parameter.annotation
    if parameter.name in detection.REPEATED:
        return _text_option(parameter.name)
    if isinstance(kind, ForwardRef) or "PathLike" in str(kind):
        return parameter.replace(annotation=str | None)
    return parameter
