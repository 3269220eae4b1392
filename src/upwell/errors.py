"""What upwell raises and warns about."""

from collections.abc import Iterable
from itertools import islice


class InputError(ValueError):
    """A file, table or argument cannot be used. The message names the cause and the cure."""


class UpwellWarning(UserWarning):
    """Part of a request was ignored, and the rest was carried out."""


def quoted(value: object, limit: int = 60) -> str:
    """A user's value, fit for a message: short, and with control characters spelled out."""
    text = str(value)
    return repr(text if len(text) <= limit else text[:limit] + "…")


def listed(values: Iterable[object], limit: int = 30) -> str:
    shown = [quoted(value) for value in islice(values, limit + 1)]
    return ", ".join(shown[:limit]) + (", …" if len(shown) > limit else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(f"{feature} needs more packages. In upwell's folder, run: pip install '.[{extra}]'")
