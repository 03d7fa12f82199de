"""The recording of one process: a log of JSON events, and .npy arrays named by their content.

Events are appended as they happen, so a process that crashes still leaves what it saw.
"""

from __future__ import annotations

import hashlib
import itertools
import json
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

import numpy as np

from .values import Sparse, encoded, is_text

if TYPE_CHECKING:
    from .values import Array, Value

FORMAT_VERSION = 3
# Format 2 lacks the exchanges, and every field that has a default here.
READABLE_FORMATS = (2, 3)
SIZE_CAP = 4 * 2**30
EVENTS = "events.jsonl"


class RecordingFull(Exception):
    pass


@dataclass(frozen=True)
class Place:
    """Where in the project a gradient call was made."""

    direct: bool
    """Made by the project's own code, and not on its behalf by an optimizer."""
    path: str
    line: int
    statement: list[int]
    """First and last line."""
    position: str
    """Tells apart calls that share a line."""
    function: str
    label: str
    """What the statement assigns to."""


@dataclass(frozen=True)
class Call(Place):
    """A gradient call: one for each call in a graph, one for each place in eager code."""

    id: int
    legacy: bool
    jacobian: bool
    sources: list[str]
    connected: list[bool]
    bare: bool
    """Returned a tensor and not a list."""
    weighted: bool
    stops: bool
    internal: bool
    """Made by a custom gradient function, during another call."""


@dataclass(frozen=True)
class Evaluation:
    call: int
    number: int
    """Which of the program's evaluations this is, from 1. 0: the program never asked for one."""
    iteration: int
    results: list[Any]
    slack: list[float]
    """For each result, the error that is put down to rounding."""
    noise: list[float]
    """For each result, the error below which the original cannot serve as a judge."""
    targets: list[Any]
    adrift: bool
    """Earlier evaluations went unrecorded, so the two runs may no longer be in the same state."""


@dataclass(frozen=True)
class Step:
    """The state from which some calls in a graph were evaluated."""

    id: int
    uses: list[list[int]]
    """Pairs of a call and the number of its evaluation."""
    rosters: dict[str, list[str]]
    labels: dict[str, str]
    state: dict[str, Any]
    identities: dict[str, list[str]] = field(default_factory=dict)
    """For each variable, the keys by which eager code finds its own."""
    is_random: bool = False
    """It reads batches or draws that only a graph can be given."""
    seeds: dict[str, list[int]] | None = None
    """Of the graph's random ops, by label. None once the variables have been trained."""
    recipes: dict[str, str] = field(default_factory=dict)
    seed_history: int | None = None


@dataclass(frozen=True)
class Effects:
    """What one run of a Session or a tf.function computed from the calls' results."""

    step: str
    fetches: list[dict[str, Any]]
    updates: list[dict[str, Any]]
    others: list[dict[str, Any]] = field(default_factory=list)
    """The run's fetches from the forward pass, which a port may have had to build again."""
    written: list[str] = field(default_factory=list)
    """Every variable that the run may change, with or without a gradient."""


@dataclass(frozen=True)
class Exchange:
    """A run of a Session or an evaluation outside one, and what Python did since the last."""

    scope: str
    """The test that is running, if any."""
    uses: list[list[int]]
    """Pairs of one of the original's calls and the number of its evaluation."""
    handed: list[int]
    """The calls whose results reach Python, as they are or computed on."""
    given: list[str] | None
    """Fingerprints of the feeds."""
    got: list[str] | None
    """Fingerprints of the fetches. None from where they are no longer known."""
    generators: str
    printed: list[str]
    in_session: bool = False
    kept: bool = False
    """Whether the feeds themselves are stored."""
    stray: list[Any] = field(default_factory=list)
    """How the new version's own state differed, and whether that is certain to be its doing."""
    saved: list[str] = field(default_factory=list)
    """Arrays that NumPy was asked to write to a file."""
    last: bool = False


@dataclass(frozen=True)
class Note:
    call: int
    topic: str
    value: Any


def process_directory(recording: Path, number: int) -> Path:
    return recording / f"process-{number}"


def fingerprint(value: Array) -> str:
    """Also the name of the file in which the value is stored, if it is."""
    digest = hashlib.blake2b(f"{value.dtype}{value.shape}".encode(), digest_size=16)
    digest.update(b"\0".join(encoded(value)) if is_text(value) else value.tobytes())
    return f"{digest.hexdigest()}.npy"


def forget_printed(recording: Path) -> None:
    """What a program prints may be private, and a replay does not need it."""
    for log in recording.glob(f"*/{EVENTS}"):
        events = list(_events(log))
        for event in events:
            event.get("Exchange", {}).update(printed=[])
        log.write_text("".join(f"{json.dumps(event)}\n" for event in events), encoding="utf-8")


def _events(log: Path) -> Iterator[dict[str, Any]]:
    text = log.read_text(encoding="utf-8") if log.exists() else ""
    # The last piece is empty, or a line that a kill cut short.
    return map(json.loads, text.split("\n")[:-1])


class Writer:
    """Claims the next free directory, so that processes are numbered alike in both runs."""

    def __init__(self, recording: Path, cap: int = SIZE_CAP) -> None:
        for self.number in itertools.count():
            self.directory = process_directory(recording, self.number)
            try:
                self.directory.mkdir()
                break
            except FileExistsError:
                continue
        self._cap = cap
        self._size = 0

    def write(self, event: Call | Evaluation | Step | Effects | Exchange | Note) -> None:
        with open(self.directory / EVENTS, "a", encoding="utf-8") as log:
            log.write(json.dumps({type(event).__name__: vars(event)}) + "\n")

    def store(self, value: Value) -> Any:
        """Save a value and return the JSON that stands for it."""
        if value is None:
            return None
        if isinstance(value, Sparse):
            values, indices = self.store(value.values), self.store(value.indices)
            return {"values": values, "indices": indices, "rows": value.rows}
        if is_text(value):
            texts = encoded(value)
            self._reserve(2 * sum(map(len, texts)))
            return {"hex": [text.hex() for text in texts], "shape": value.shape}
        if value.dtype.name == "bfloat16":  # .npy has no such type
            value = value.astype(np.float32)
        path = self.directory / fingerprint(value)
        if not path.exists():
            self._reserve(value.nbytes)
            with path.open("wb") as file:
                np.lib.format.write_array(file, np.asarray(value), allow_pickle=False)
        return path.name

    def _reserve(self, size: int) -> None:
        if self._size + size > self._cap:
            raise RecordingFull(
                f"the recording would pass its cap of {self._cap / 2**30:g} GiB; "
                "use fewer --steps or a smaller model"
            )
        self._size += size


class Recording:
    """Reads what a Writer wrote. A missing directory reads as empty."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self.calls: dict[int, Call] = {}
        self.evaluations: dict[int, dict[tuple[int, int], Evaluation]] = defaultdict(dict)
        self.steps: list[Step] = []
        self.effects: dict[str, Effects] = {}
        self.exchanges: list[Exchange] = []
        self.notes: dict[int, dict[str, Any]] = defaultdict(dict)
        for event in _events(directory / EVENTS):
            self._add(*event.popitem())

    def _add(self, kind: str, body: dict[str, Any]) -> None:
        if kind == "Call":
            self.calls[body["id"]] = Call(**body)
        elif kind == "Evaluation":
            self.evaluations[body["call"]][body["number"], body["iteration"]] = Evaluation(**body)
        elif kind == "Step":
            self.steps.append(Step(**body))
        elif kind == "Effects":
            self.effects[body["step"]] = Effects(**body)
        elif kind == "Exchange":
            self.exchanges.append(Exchange(**body))
        else:
            self.notes[body["call"]][body["topic"]] = body["value"]

    def holds(self, name: str) -> bool:
        return (self._directory / Path(name).name).exists()

    def load(self, stored: Any) -> Any:
        if stored is None:
            return None
        if isinstance(stored, str):
            return np.load(str(self._directory / Path(stored).name), allow_pickle=False)
        if "hex" in stored:
            texts = [bytes.fromhex(text) for text in stored["hex"]]
            return np.array(texts, dtype=object).reshape(stored["shape"])
        return Sparse(self.load(stored["values"]), self.load(stored["indices"]), stored["rows"])
