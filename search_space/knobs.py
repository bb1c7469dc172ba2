"""Knobs: the choices that a template asks for as it goes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from autotune.errors import ScheduleError

Setting = bool | int | str
Config = dict[str, Setting]

_T = TypeVar("_T", bound=Setting)


@dataclass(frozen=True)
class Knob:
    """Numbers are in increasing order, so that neighbouring choices are alike."""

    name: str
    choices: tuple[Setting, ...]
    default: Setting

    def allows(self, value: Any) -> bool:
        return any(type(value) is type(choice) and value == choice for choice in self.choices)

    def require(self, value: Any) -> None:
        if not self.allows(value):
            listed = ", ".join(map(repr, self.choices))
            raise ScheduleError(
                f"the knob {self.name} cannot be {value!r}\n  its choices are: {listed}"
            )

    @property
    def is_ordered(self) -> bool:
        return all(type(choice) is int for choice in self.choices)

    def nearest(self, wish: Any) -> Setting | None:
        """None if no choice is like it."""
        if self.is_ordered and type(wish) is int:
            return min(self.choices, key=lambda choice: abs(int(choice) - wish))
        return wish if self.allows(wish) else None


def key_of(config: Config) -> frozenset[Any]:
    return frozenset(config.items())


def turned(config: Config, default: Config) -> Config:
    """The knobs that are not at their defaults."""
    return {name: value for name, value in config.items() if default.get(name) != value}


class Knobs:
    """Answers from a config, and notes what was asked. Which knobs a template asks for, and their
    choices, must not depend on the answers; their defaults may."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._config = config
        self.asked: dict[str, Knob] = {}
        self.used: Config = {}

    def choice(self, name: str, choices: Iterable[_T], default: _T | None = None) -> _T:
        """A number that is no choice stands, as a default, for the nearest that is."""
        options = tuple(dict.fromkeys(choices))
        if default is None or (default not in options and not isinstance(default, int)):
            default = options[0]
        elif default not in options:
            default = min(options, key=lambda option: abs(int(option) - int(default or 0)))
        if len(options) == 1:
            return options[0]
        self.asked[name] = Knob(name, options, default)
        value: _T = self._config.get(name, default)
        self.asked[name].require(value)
        self.used[name] = value
        return value

    def flag(self, name: str, default: bool = True) -> bool:
        return self.choice(name, (False, True), default)

    def size(self, name: str, most: int, default: int) -> int:
        """A number from 1 to `most`, on a scale that gets coarser as it goes."""
        return self.choice(name, [*(n for n in SIZES if n < most), max(most, 1)], default)

    def settle(self, name: str, value: _T) -> _T:
        """Note that the other knobs have left room only for `value`, or for the choice below it."""
        if knob := self.asked.get(name):
            if not knob.allows(value):
                value = max(choice for choice in knob.choices if int(choice) <= int(value))  # type: ignore[assignment]
            self.used[name] = value
        return value


SIZES = sorted({*range(1, 9), *(factor << shift for factor in (2, 3) for shift in range(40))})
