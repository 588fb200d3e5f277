"""The error that reading a file raises."""

from collections.abc import Iterable, Sequence

LISTED = 24


class UnreadableFile(ValueError):
    """The file holds no signal that can be read without guessing. The message names the cause.

    `columns` is filled when the user has to choose; each entry is accepted as `column`.
    """

    def __init__(self, message: str, columns: Iterable[str] = ()) -> None:
        super().__init__(message)
        self.columns = list(columns)


class TooLarge(UnreadableFile):
    """The file holds more samples than the limit."""


class SeveralClocks(UnreadableFile):
    """The chosen channels make no one table. Each of the `groups` of them does."""

    def __init__(self, groups: Sequence[Sequence[str]]) -> None:
        shown = "; ".join(listing(group, 3) for group in groups[:LISTED])
        super().__init__(
            "The channels were not sampled together. Set the column option to channels of one of "
            f"these groups: {shown}.",
            [label for group in groups for label in group],
        )
        self.groups = [list(group) for group in groups]

    def __reduce__(self) -> tuple[type, tuple[list[list[str]]]]:
        return SeveralClocks, (self.groups,)


def check_size(samples: int, limit: int) -> None:
    if samples > limit:
        raise TooLarge(f"The file holds more than {limit:,} samples, which is the limit.")


def printable(text: str, length: int = 80) -> str:
    """A file's own text, cut short and without control characters, fit to go in a message."""
    plain = "".join(c if c.isprintable() else " " for c in text[: length + 1]).strip()
    return plain if len(plain) <= length else plain[: length - 3] + "..."


def listing(names: Sequence[str], most: int = LISTED) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(f"'{printable(name)}'" for name in names[:most]) + more


def pick(names: Sequence[str], wanted: str | None, option: str) -> str:
    """The sheet or member that the user named under this option, or else the only one."""
    found = [name for name in names if wanted is None or name.casefold() == wanted.casefold()]
    if len(found) == 1 or wanted in found:
        return wanted if wanted and wanted in found else found[0]
    problem = f"no {option} '{printable(wanted)}'" if wanted else f"{len(names):,} {option}s"
    raise UnreadableFile(
        f"The file has {problem}. Set the {option} option to one of: {listing(names)}."
    )
