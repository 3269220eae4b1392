"""Finds a table's header, and what each of its names stands for."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

from upwell.data.options import Role

_PEOPLE: dict[Role, str] = {"user": "source|src|sender|follower", "item": "target|dst|recipient|receiver|followee"}

# By role: the words that name it, and the words that name it only for want of those.
_WORDS: dict[Role, tuple[str, str]] = {
    "user": (
        "user|customer|cust|visitor|member|client|shopper|buyer|reviewer|reader|listener|viewer|subscriber|person|uid",
        f"account|player|student|profile|email|{_PEOPLE['user']}",
    ),
    "item": (
        "item|product|prod|movie|film|sku|stockcode|article|asin|isbn|iid",
        "book|song|track|video|game|content|post|story|page|course|recipe|anime|show|episode|listing|offer|artist|"
        f"business|venue|place|app|object|ean|upc|gtin|url|title|{_PEOPLE['item']}",
    ),
    "time": (
        r"timestamp|ts|datetime|date|time|(created|occurred|ordered|purchased|rated|viewed|sent)(at|on)?",
        r"[a-z]+ed(at|on)|day|when|epoch|unixtime|dat|dt|t",
    ),
    "rating": ("rating|stars", "score"),
    "quantity": ("quantity|qty", "units"),
    "title": ("title|description|name", "label|desc"),
}
_ID_ENDINGS = "id|code|no|nr|num|number|key|uuid|guid|idx|index|hash"
_ENDINGS: dict[Role, str] = {
    "user": f"{_ID_ENDINGS}|name|email",
    "item": f"{_ID_ENDINGS}|name|title|description|url",
    "time": "utc|gmt|s|sec|secs|seconds|ms|millis|us|micros|ns|unix|epoch|iso",
    "rating": "value",
    "quantity": "ordered|sold|purchased",
}
# These describe a person or a thing, or measure a length. They say nothing of the event.
_OFF_TOPIC = re.compile(
    r"\b(avg|average|mean|total|birth|release[ds]?|publish(ed)?|signup|join(ed)?|regist\w+|expir\w+|"
    r"(watch|play|dwell|read|load|run|lead|response) time|is|has|per|in stock|maturity|age)\b"
)
_VALUE = re.compile(r"[-+]?[\d.,]*\d(e[-+]?\d+)?|\d{1,4}[-/.]\d\d?[-/.]\d.*", re.IGNORECASE)
_SEARCHED_ROWS = 50


class Layout(NamedTuple):
    start: int  # the first row of data
    header: list[str] | None
    width: int
    known_names: int


def _words(name: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.sub(r"\(.*?\)|\[.*?\]|:(token|float)$", "", name))
    return re.findall(r"[^\W_]+", spaced.lower())


def same_name(first: str, second: str) -> bool:
    return first.strip().casefold() == second.strip().casefold()


def names_people(user: str, item: str) -> bool:
    """Whether two column names say that users and items are the same people."""
    sides: dict[Role, str] = {"user": user, "item": item}
    return all(re.fullmatch(f"({_PEOPLE[role]})(user|node)?(id)?", "".join(_words(sides[role]))) for role in sides)


def fitness(name: str, role: Role) -> tuple[bool, ...] | None:
    """How well a column's name fits a role, where greater is better, or None if it does not."""
    words = _words(name)
    if role not in _WORDS or _OFF_TOPIC.search(" ".join(words)):
        return None
    if role in _PEOPLE and re.fullmatch(f"({_PEOPLE[role]})(user|node)id", "".join(words)):
        return True, True, True, True
    for strong, stems in zip((True, False), _WORDS[role], strict=True):
        for skipped in range(len(words) if strong or role in _PEOPLE else 1):
            tail = "".join(words[skipped:])
            if match := re.fullmatch(f"(?:{stems})s?(?P<ending>{_ENDINGS.get(role, '')})?", tail):
                is_id = role in _PEOPLE and bool(re.search(f"({_ID_ENDINGS}|sku|asin|isbn)$", tail))
                return is_id, strong, not skipped, role not in _PEOPLE or is_id or not match["ending"]
    return None


def is_value(cell: str) -> bool:
    """Whether a cell looks like a number or a date, and so not like a name."""
    return bool(_VALUE.fullmatch(cell))


def _known_names(row: Sequence[str], given: Collection[str]) -> int:
    names = [cell for cell in row if cell and len(cell) < 100]
    roles = {role for name in names if not re.search(r"\d", name) for role in _WORDS if fitness(name, role)}
    return len(roles) + 2 * sum(any(same_name(name, cell) for cell in names) for name in given if not name.isdigit())


def _heads_values(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row of words stands above a column of numbers or dates."""
    columns = ([other[place] for other in below if len(other) > place and other[place]] for place in range(len(row)))
    return not any(map(is_value, row)) and any(
        name and cells and all(map(is_value, cells)) for name, cells in zip(row, columns, strict=True)
    )


def filled_width(row: Sequence[str]) -> int:
    return max((place + 1 for place, cell in enumerate(row) if cell), default=0)


def find_layout(rows: Sequence[Sequence[str]], given: Collection[str]) -> Layout:
    """Where the table starts among a sheet's first rows. `given` are column names that the user supplied."""
    widths = Counter(len(row) for row in rows if any(row))
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    searched = rows[:_SEARCHED_ROWS]
    known = [_known_names(row, given) if sum(map(bool, row)) > 1 or usual == 1 else 0 for row in searched]
    # A header stands above the data, so the search ends at the second row in a run that holds values.
    is_data = [len(row) == usual and sum(map(bool, row)) > usual / 2 and any(map(is_value, row)) for row in searched]
    end = next((place for place in range(1, len(searched)) if is_data[place - 1] and is_data[place]), len(searched))
    best = max(range(end if usual > 2 else len(searched)), key=known.__getitem__, default=0)
    if known and known[best] > 1:
        return Layout(best + 1, list(rows[best]), max(usual, len(rows[best])), known[best])
    full = (place for place, row in enumerate(searched) if len(row) >= usual and sum(map(bool, row)) >= min(2, usual))
    first = next(full, 0)
    if known and (
        (known[first] and not any(map(is_value, rows[first]))) or _heads_values(rows[first], rows[first + 1 :])
    ):
        return Layout(first + 1, list(rows[first]), max(usual, len(rows[first])), known[first])
    return Layout(first, None, usual, 0)
