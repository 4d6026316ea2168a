"""Numbering, grouping and placing the items of arrays."""

import numpy as np
from numpy import uint32

from shoal.algorithms.hashing import mix
from shoal.algorithms.jit import kernel


def distinct(*arrays: np.ndarray) -> np.ndarray:
    """The values of some arrays, once each and in order. `np.unique` is much slower."""
    values = np.sort(np.concatenate(arrays))
    return np.concatenate([values[:1], values[1:][values[1:] != values[:-1]]])


def including(ordered: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`distinct` of two arrays that are so already, without a sort."""
    places = ordered.searchsorted(others := others.astype(ordered.dtype, copy=False))
    new = places == ordered.searchsorted(others, "right")
    return np.insert(ordered, places[new], others[new])


def numbered(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of some integers: the distinct ones in order, where each first is, and each value's place
    among them as int32. Unlike `np.unique`, it sorts only the distinct ones."""
    values, size = np.array(values, np.int64), len(values)
    firsts, places = np.empty(size, np.int64), np.empty(size, np.int32)
    firsts = firsts[: _number(values, np.zeros(2 << size.bit_length(), np.int32), firsts, places)]
    order = values[firsts].argsort()
    ranked = np.empty(len(order), np.int32)
    ranked[order] = np.arange(len(order))
    return values[firsts[order]], firsts[order], ranked.take(places)


def ranks(values: np.ndarray) -> np.ndarray:
    """Each integer's place among the distinct ones, as int32."""
    return numbered(values)[2]


def renumber(labels: np.ndarray) -> int:
    """Rename labels below len(labels), in place, to 0, 1, ... as they appear; return the count."""
    return _renumber(labels, np.zeros(len(labels), np.int32))


def by_label(labels: np.ndarray, count: int, spare: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """The items of so many labels (int32) and of -1, in order, with some `spare` zeros after them;
    and where those of each label from 0 to `count` begin."""
    items, firsts = np.zeros(len(labels) + spare, np.int32), np.zeros(count + 3, np.int32)
    _list(labels, items, firsts)
    return items, firsts[1:-1]


def put(records: np.ndarray, places: np.ndarray, values: np.ndarray) -> None:
    """`records.put(places, values)` for records of whole words, several times as fast."""
    words = records.view(np.int32), np.ascontiguousarray(values).view(np.int32)
    _put(places.astype(np.int32, copy=False), records.itemsize // 4, *words)


def groups(labels: np.ndarray) -> list[np.ndarray]:
    """The nodes of each label from 0 up, in order."""
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def spanned(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The numbers in some ranges, end to end."""
    numbers = np.repeat(starts - (sizes.cumsum() - sizes), sizes)
    numbers += np.arange(len(numbers))
    return numbers


@kernel
def _put(places: np.ndarray, width: int, records: np.ndarray, values: np.ndarray) -> None:
    for row in range(len(places)):
        to, start = np.uint64(places[row] * width), np.uint64(row * width)
        for word in range(np.uint64(width)):
            records[to + word] = values[start + word]


@kernel(brief=True)
def _number(values: np.ndarray, table: np.ndarray, firsts: np.ndarray, places: np.ndarray) -> int:
    """Number the values as they appear, by a hash table of their numbers plus one. Count them."""
    count, mask = 0, np.uint64(len(table) - 1)
    for item, value in enumerate(values):
        cell = mix(value) & mask
        while table[cell] and values[firsts[table[cell] - 1]] != value:
            cell = cell + np.uint64(1) & mask
        if not table[cell]:
            firsts[count], table[cell], count = item, count + 1, count + 1
        places[item] = table[cell] - 1
    return count


@kernel(brief=True)
def _list(labels: np.ndarray, items: np.ndarray, firsts: np.ndarray) -> None:
    for label in labels:
        firsts[label + 3] += 1
    for label in range(3, len(firsts)):
        firsts[label] += firsts[label - 1]
    for item, label in enumerate(labels):
        items[firsts[label + 2]] = item
        firsts[label + 2] += 1


@kernel
def _renumber(labels: np.ndarray, names: np.ndarray) -> int:
    count = 0
    for node in range(len(labels)):
        label = uint32(labels[node])
        new = names[label] == 0
        count += new
        names[label] += count * new
        labels[node] = names[label] - 1
    return count
