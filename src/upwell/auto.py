"""`fit`: picks a recommender and its parameters for a log."""

from typing import Any

from upwell.data.reading import Source, read
from upwell.declared import split_spec
from upwell.errors import InputError, quoted
from upwell.models.base import Method
from upwell.models.model import Model
from upwell.models.registry import RECOMMENDERS

AUTO = "auto"


def named_method(method: str | Method) -> Method | None:
    """The method that the user chose, or None if they left the choice to us."""
    if isinstance(method, Method):
        return method
    if not isinstance(method, str):
        raise InputError(f"A method is text such as 'hybrid:lam=0.4', or upwell.Hybrid(lam=0.4), not {quoted(method)}.")
    name, values = split_spec(method)
    if name == AUTO and values:
        raise InputError("auto takes no parameters. Name a method, as in hybrid:lam=0.4.")
    if name not in (names := [AUTO, *RECOMMENDERS.places]):
        raise InputError(f"There is no method {quoted(name)}. Choose from: {', '.join(names)}.")
    return None if name == AUTO else RECOMMENDERS.parse(method)


def default_method() -> Method:
    """What `auto` stands for."""
    return RECOMMENDERS.parse("hybrid")


def fit(source: Source, method: str | Method = AUTO, *, threads: int | None = None, **options: Any) -> Model:
    """Fit a recommender to a log. `source` and the further options are those of `upwell.read`.

    `method` is a name with any parameters, such as "hybrid:lam=0.4", or an object such as `upwell.Hybrid(lam=0.4)`.
    `threads` defaults to every core that the process may use.
    """
    chosen = named_method(method) or default_method()
    if own := options.keys() & type(chosen).model_fields.keys():
        raise InputError(f"A method's parameters go in its text, as in '{chosen.name}:{min(own)}={options[min(own)]}'.")
    return Model(read(source, **options), chosen, threads)
