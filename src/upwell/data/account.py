"""What was read, and what was left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from upwell.errors import counted


@dataclass(frozen=True)
class Account:
    sources: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    left_out: Counter[str] = field(default_factory=Counter)
    no_users: str | None = None
    """Why the log has no column of users, for whatever needs them."""

    @property
    def source(self) -> str:
        if len(self.sources) > 2:
            return f"{self.sources[0]} and {counted(len(self.sources) - 1, 'other')}"
        return " and ".join(self.sources) or "the log"

    def leaving_out(self, reason: str, rows: int) -> "Account":
        return replace(self, left_out=self.left_out + Counter({reason: rows}))

    def lines(self) -> list[str]:
        reasons = ", ".join(f"{counted(rows, 'row')} {reason}" for reason, rows in self.left_out.items())
        return [
            f"Read {self.source}",
            *(f"  columns: {columns}" for columns in self.columns),
            *([f"  left out: {reasons}"] if reasons else []),
        ]

    @staticmethod
    def of_all(parts: Sequence["Account"]) -> "Account":
        return Account(
            tuple(dict.fromkeys(source for part in parts for source in part.sources)),
            tuple(dict.fromkeys(columns for part in parts for columns in part.columns)),
            sum((part.left_out for part in parts), Counter()),
            next((part.no_users for part in parts if part.no_users), None),
        )
