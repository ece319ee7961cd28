"""The library's messages at the command line, where an option is a flag."""

import shlex

from logitkit.messages import Message, Option, message_of


def in_flags(problem: BaseException | str) -> str:
    """The text of an error, a warning or a note, with `solver='gd'` as `--solver gd`."""
    parts = Message(message_of(problem)).parts
    return "".join(_spell(part) if isinstance(part, Option) else part for part in parts)


def _spell(option: Option) -> str:
    name, value = option.name.replace("_", "-"), option.value
    if value is False:
        return f"--no-{name}"
    if value is None or value is True or value is ...:
        return f"--{name}"
    return f"--{name} {shlex.quote(str(value)) if str(value).isprintable() else repr(value)}"
