"""The library's messages name Python arguments. At the command line they should name flags."""

import re
import shlex
from dataclasses import fields

from logitkit.cli.flags import Method, Roles
from logitkit.messages import Message, Option, message_of

_GROUPED = [field.name for group in (Roles, Method) for field in fields(group)]
_NAME = "|".join([*_GROUPED, "memory", "scheduler"])
_ARGUMENT = re.compile(
    rf"""
    (?P<quoted> (?<!\w)'[^'\n]*'(?!\w) | "[^"\n]*" )
    | (?<![\w-]) (?P<assigned>{_NAME}) = (?P<value> '[^'\n]*' | [\w.+-]*\w )?
    | ^ (?P<subject>{_NAME}) (?= \ (?:must|above|needs|names|gives) )
    | (?P<verb> \b(?:[Ss]et|[Rr]aise|[Ll]ower|[Uu]se|[Pp]ass)\  )
      (?P<objects> (?:{_NAME})\b(?!=) (?:\ or\ (?:{_NAME})\b(?!=))* )
    """,
    re.VERBOSE,
)
# Advice in which no pattern can tell an argument from an ordinary word.
_PHRASES = {
    "name the column of trials": "name the column of --trials",
    "make the column text or categorical": "pass the column to --categorical",
    "make the column categorical": "pass the column to --categorical",
    "many gaps out of the model": "many gaps out of the model (with --target, by --drop)",
    "leave out cluster": "leave out --cluster",
    "weights or sampling_weights": "--weights or --sampling-weights",
    "cov and cluster need": "--cov and --cluster need",
    "so positive does not": "so --positive does not",
    "so reference does not": "so --reference does not",
    "offset must list a column": "--offset must be repeated, with a column",
    "offset is one column": "--offset is one column",
    "give their order": "give their --order",
    "The order must name": "--order must name",
    "order cannot go with strata": "--order cannot go with --strata",
    "order cannot go with trials": "--order cannot go with --trials",
    "strata cannot go with trials": "--strata cannot go with --trials",
    "strata cannot go with weights": "--strata cannot go with --weights",
    "strata cannot go with cov": "--strata cannot go with cov",
    "call confint() and p_values()": "call confint() and p_values() in Python",
}


def in_flags(problem: BaseException | str) -> str:
    """The library's message, with Python arguments as flags: `solver='gd'` as `--solver gd`.

    A bare name counts only where advice or a requirement names it: a column may share it.
    """
    parts = Message(message_of(problem)).parts
    message = "".join(_spell(part) if isinstance(part, Option) else part for part in parts)
    for phrase, with_flag in _PHRASES.items():
        message = message.replace(phrase, with_flag)
    return _ARGUMENT.sub(_as_flag, message)


def _spell(option: Option) -> str:
    name, value = option.name.replace("_", "-"), option.value
    if value is False:
        return f"--no-{name}"
    if value is None or value is True or value is ...:
        return f"--{name}"
    return f"--{name} {shlex.quote(str(value)) if str(value).isprintable() else repr(value)}"


def _as_flag(match: re.Match[str]) -> str:
    if match["quoted"]:
        return match[0]
    if match["verb"]:
        return match["verb"] + " or ".join(map(_spelled, match["objects"].split(" or ")))
    name, value = match["assigned"] or match["subject"], match["value"]
    if value == "False":
        return _spelled(f"no_{name}")
    return _spelled(name) + ("" if value in (None, "True") else " " + value.strip("'"))


def _spelled(name: str) -> str:
    return "--" + name.replace("_", "-")
