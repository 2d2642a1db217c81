# SPDX-License-Identifier: GPL-2.0
"""The ways in which two builds of the scheduler can differ. refusals.py judges each."""

from dataclasses import dataclass
from enum import Enum, auto

from plugsched.objects.atoms import Key


@dataclass(frozen=True)
class CodeChanged:
    key: Key


@dataclass(frozen=True)
class SignatureChanged:
    key: Key


@dataclass(frozen=True)
class FunctionAdded:
    key: Key


@dataclass(frozen=True)
class FunctionRemoved:
    key: Key


class Aspect(Enum):
    SECTION = auto()
    VALUE = auto()  # or its size
    TYPE = auto()
    ALIGNMENT = auto()


@dataclass(frozen=True)
class VariableChanged:
    key: Key
    aspect: Aspect


@dataclass(frozen=True)
class VariableAdded:
    key: Key


@dataclass(frozen=True)
class VariableRemoved:
    key: Key


@dataclass(frozen=True)
class VariableUnclear:
    """It may or may not be the variable that the unedited scheduler calls `former`."""

    file: str
    name: str
    former: str


@dataclass(frozen=True)
class RegistrationChanged:
    """Something in a section that assembly fills, such as an initcall or an export."""

    section: str
    name: str


@dataclass(frozen=True)
class LayoutChanged:
    file: str
    record: str
    how: str  # completes "struct NAME ..."


@dataclass(frozen=True)
class EnumeratorChanged:
    file: str
    name: str
    old: int
    new: int


@dataclass(frozen=True)
class FlagChanged:
    """A macro that names a bit or a state, and not an amount."""

    name: str
    old: int
    new: int | None  # None if it has made way for another, or is no plain number any more


Difference = (
    CodeChanged
    | SignatureChanged
    | FunctionAdded
    | FunctionRemoved
    | VariableChanged
    | VariableAdded
    | VariableRemoved
    | VariableUnclear
    | RegistrationChanged
    | LayoutChanged
    | EnumeratorChanged
    | FlagChanged
)
