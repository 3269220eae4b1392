"""`fit`: picks a recommender and its parameters for a log."""

from typing import Any

from upwell.data.reading import Source, read
from upwell.declared import split_spec
from upwell.errors import InputError, quoted
from upwell.models.base import Method
from upwell.models.model import Model
from upwell.models.registry import RECOMMENDERS

AUTO = "auto"


def method_for(method: str | Method) -> Method:
    """The method that a user's text or object stands for."""
    if isinstance(method, Method):
        return method
    if not isinstance(method, str):
        raise InputError(f"A method is text such as 'hybrid:lam=0.4', or upwell.Hybrid(lam=0.4), not {quoted(method)}.")
    name, values = split_spec(method)
    if name == AUTO and values:
        raise InputError("auto takes no parameters. Name a method, as in hybrid:lam=0.4.")
    if name not in (names := [AUTO, *RECOMMENDERS.places]):
        raise InputError(f"There is no method {quoted(name)}. Choose from: {', '.join(names)}.")
    return RECOMMENDERS.parse("hybrid" if name == AUTO else method)


def fit(source: Source, method: str | Method = AUTO, *, threads: int | None = None, **options: Any) -> Model:
    """Fit a recommender to a log. `source` and the further options are those of `upwell.read`.

    `method` is a name with any parameters, such as "hybrid:lam=0.4", or an object such as `upwell.Hybrid(lam=0.4)`.
    `threads` defaults to every core that the process may use.
    """
    chosen = method_for(method)
    if own := options.keys() & type(chosen).model_fields.keys():
        raise InputError(f"A method's parameters go in its text, as in '{chosen.name}:{min(own)}={options[min(own)]}'.")
    return Model(read(source, **options), chosen, threads)
