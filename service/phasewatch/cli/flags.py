"""Command-line flags, generated from the pydantic models that declare the options."""

from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo

from phasewatch.cli.terminal import USAGE, Failure
from phasewatch.refusal import explain

Model = TypeVar("Model", bound=BaseModel)

# Fields whose own name is another flag's, in the commands that read files.
RENAMED = {("skip", "the test"): "skip_steps", ("skip", "the monitor"): "skip_steps"}
FORMS = {"limits": "CHANNEL=LOW:HIGH", "reference": "N|DURATION|START,STOP"}


def add_flags(
    parser: ArgumentParser,
    title: str,
    models: type[BaseModel] | Mapping[str, type[BaseModel]],
    omit: Collection[str] = (),
) -> None:
    """Add one flag for each field of a model, or of several kinds of model.

    A flag is passed on only if it was given, and as text, so that defaults, bounds and environment
    variables stay the model's business.
    """
    kinds = models if isinstance(models, Mapping) else {"": models}
    fields: dict[str, dict[str, FieldInfo]] = {}
    for kind, model in kinds.items():
        for name, field in model.model_fields.items():
            fields.setdefault(name, {})[kind] = field
    for name in ("kind", *omit) if len(kinds) > 1 else omit:
        fields.pop(name, None)
    group = parser.add_argument_group(title)
    for name, uses in fields.items():
        first = next(iter(uses.values()))
        each = (f"{kind}: {_help(field)}" for kind, field in uses.items())
        text = _help(first) if len(uses) == len(kinds) else " ".join(each)
        group.add_argument(
            _flag(name, title),
            *["--limit"] * (name == "limits"),
            dest=f"{title}.{name}",
            action="append" if get_origin(first.annotation) in (list, dict) else "store",
            default=SUPPRESS,
            metavar=FORMS.get(name) or _metavar(first.annotation),
            help=text.replace("%", "%%"),
        )


def options_from(arguments: Namespace, title: str, model: type[Model]) -> Model:
    """The options given under a title, or a failure that names the flags at fault."""
    prefix = f"{title}."
    given = {k.removeprefix(prefix): v for k, v in vars(arguments).items() if k.startswith(prefix)}
    if "limits" in given:
        given["limits"] = _limits(given["limits"])
    try:
        return model(**given)
    except ValidationError as error:

        def source(name: str) -> str:
            variable = f"{model.model_config.get('env_prefix', '')}{name}".upper()
            return _flag(name, title) if name in given else variable

        faults: list[dict[str, Any]] = [
            {**fault, "loc": (*map(source, map(str, fault["loc"][:1])), *fault["loc"][1:])}
            for fault in error.errors()
        ]
        for fault in faults:
            if fault["type"] == "extra_forbidden":
                fault |= {"type": "value_error", "msg": "the chosen model has no such option"}
        raise Failure(explain(faults), USAGE) from None


def _limits(texts: list[str]) -> dict[str, list[str | None]]:
    """A channel's low and high limit may come in two flags."""
    limits: dict[str, list[str | None]] = {}
    for text in texts:
        channel, _, sides = text.rpartition("=")
        if not channel or sides.count(":") != 1:
            raise Failure(
                f"--limits must be {FORMS['limits']}, as in flow=10:90 or flow=10:", USAGE
            )
        known = limits.get(channel, [None, None])
        limits[channel] = [new or old for new, old in zip(sides.split(":"), known, strict=True)]
    return limits


def _flag(name: str, title: str) -> str:
    return "--" + RENAMED.get((name, title), name).replace("_", "-")


def _help(field: FieldInfo) -> str:
    text = f"{(field.description or '').rstrip('.')}."
    return text if field.default in (None, "", [], (), {}) else f"{text} Default: {field.default}."


def _metavar(annotation: Any) -> str:
    members = [annotation, *get_args(annotation)]
    for member in members:
        if get_origin(member) is Literal:
            return "{" + ",".join(get_args(member)) + "}"
    if Path in members:
        return "FILE"
    return "N" if int in members else "NUMBER" if float in members else "TEXT"
