"""FTRL-Proximal logistic regression (McMahan et al., 2013) on hashed, crossed features."""

import math

import numpy as np

from thawline.plugin import Floats, Ints, Vectors, compiled

USER_SLOTS = 32
"""A user's own weights lie side by side, so that they can be wiped."""

Rates = tuple[float, float, float, float]
"""alpha, beta, l1 and l2."""

_Z, _N = 0, 1


@compiled
def features(size: int, user: int, request: Ints, item: Ints) -> Ints:
    """Slots for the user and each key of the request, crossed with each key of the item.

    Users have the upper half of the table. A `user` or an item's key below 0 is absent.
    """
    slots, count = np.empty((len(request) + 1) * len(item), np.int64), 0
    for key in item:
        if key < 0:
            continue
        for other in request:
            slots[count] = _mix(other, key) % (size // 2)
            count += 1
        if user >= 0:
            slots[count] = first_slot(size, user) + _mix(user, key) % USER_SLOTS
            count += 1
    return slots[:count]


@compiled
def first_slot(size: int, user: int) -> int:
    return size // 2 + user % (size // 2 // USER_SLOTS) * USER_SLOTS


@compiled
def predict(table: Vectors, rates: Rates, slots: Ints) -> float:
    """The log odds of a click."""
    total = 0.0
    for slot in slots:
        total += _weight(table, rates, slot)
    return total


@compiled
def learn(table: Vectors, rates: Rates, slots: Ints, clicked: bool, shared: bool = True) -> None:
    """Without `shared`, only the user's own weights change."""
    gradient = 0.5 + 0.5 * math.tanh(predict(table, rates, slots) / 2) - clicked
    for slot in slots:
        if not shared and slot < len(table) // 2:
            continue
        squares = table[slot, _N] + gradient * gradient
        sigma = (math.sqrt(squares) - math.sqrt(np.float64(table[slot, _N]))) / rates[0]
        table[slot, _Z] += gradient - sigma * _weight(table, rates, slot)
        table[slot, _N] = squares


@compiled
def predict_each(table: Vectors, rates: Rates, user: int, request: Ints, items: Ints) -> Floats:
    odds = np.empty(len(items))
    for row in range(len(items)):
        odds[row] = predict(table, rates, features(len(table), user, request, items[row]))
    return odds


@compiled
def _weight(table: Vectors, rates: Rates, slot: int) -> float:
    alpha, beta, l1, l2 = rates
    z = float(table[slot, _Z])
    if abs(z) <= l1:
        return 0.0
    return (math.copysign(l1, z) - z) / ((beta + math.sqrt(table[slot, _N])) / alpha + l2)


@compiled
def _mix(first: int, second: int) -> int:
    mixed = (first * 0x2545F4914F6CDD1D + second) * 0x5851F42D4C957F2D
    mixed = (mixed ^ (mixed >> 29)) * 0x2545F4914F6CDD1D
    return (mixed >> 24) & 0xFFFFFFFF
