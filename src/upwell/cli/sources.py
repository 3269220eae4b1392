"""Opens what a command was pointed at."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from upwell import progress, storage
from upwell.auto import AUTO, fit, named_method
from upwell.cli.options import Common
from upwell.data.events import Events
from upwell.data.files import id_list
from upwell.data.reading import read
from upwell.models import saving
from upwell.models.model import Model


def is_model(sources: Sequence[str]) -> bool:
    return len(sources) == 1 and (sources[0].lower().endswith(".upwell") or storage.is_stored(Path(sources[0])))


def open_events(sources: Sequence[str], common: Common) -> Events:
    events = read(sources, **common.reading)
    progress.note(repr(events))
    return events


def open_model(sources: Sequence[str], method: str | None, common: Common) -> Model:
    """Fit a log, or open a saved model. A saved model holds its events, so it can be refitted by another method."""
    chosen = named_method(method or AUTO)  # a mistyped method is refused before any reading
    if is_model(sources):
        events, saved = saving.restore(Path(sources[0]))
        events = replace(events, from_pandas=False)
        options = {name: value for name, value in common.reading.items() if name != "encoding"}
        model = fit(events, (chosen or AUTO) if method else saved, threads=common.threads, **options)
    else:
        model = fit(open_events(sources, common), chosen or AUTO, threads=common.threads)
    progress.note(f"Model: {model!r}")
    return model


def ids_from(path: Path | None, common: Common) -> list[str] | None:
    return None if path is None else id_list(path, common.encoding)
