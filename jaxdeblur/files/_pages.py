"""Pages that are read when they are asked for, so that a long series is never all in memory."""

import threading
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any


class Lazy[T](Sequence[T]):
    """Items with equal `kinds` differ only in their values. Threads may share it."""

    def __init__(self, load: Callable[[int], T], kinds: Iterable[Hashable]) -> None:
        firsts: dict[Hashable, int] = {}
        self.kinds = [firsts.setdefault(kind, number) for number, kind in enumerate(kinds)]
        """For each item, the number of the first that is like it."""
        self._load, self._lock = load, threading.Lock()
        self._kept: dict[int, T] = {}

    def __len__(self) -> int:
        return len(self.kinds)

    def __iter__(self) -> Iterator[T]:
        # The default would take an IndexError from a decoder for the end.
        return (self[number] for number in range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        numbers = range(len(self))[index]
        if isinstance(numbers, range):
            return Lazy(lambda n: self[numbers[n]], (self.kinds[number] for number in numbers))
        with self._lock:
            if numbers not in self._kept:
                # The first of each kind stays, and so does the last that was asked for.
                self._kept = {number: item for number, item in self._kept.items() if self.kinds[number] == number}
                self._kept[numbers] = self._load(numbers)
            return self._kept[numbers]


def like[T](items: Sequence[T], number: int) -> T:
    """An item with the shape and type of item `number`, at the least cost."""
    return items[items.kinds[number] if isinstance(items, Lazy) else number]


def each_kind[T](items: Sequence[T]) -> Sequence[T]:
    return [items[number] for number in sorted(set(items.kinds))] if isinstance(items, Lazy) else items


def mapped[T, U](function: Callable[[int, T], U], items: Sequence[T]) -> Sequence[U]:
    """`function(number, item)` for each, which is put off if the items are."""
    if isinstance(items, Lazy):
        return Lazy(lambda number: function(number, items[number]), items.kinds)
    return [function(number, item) for number, item in enumerate(items)]
