"""The planner's working notes: each tape, the calls that it serves, and where it records."""

import ast
from dataclasses import dataclass, field
from enum import Enum, auto

from migrate.analysis.entries import Site
from migrate.analysis.project import Source
from migrate.analysis.trace import Frame, Step
from migrate.analysis.values import Instance
from migrate.plan import loop_bodies
from migrate.plan.flow import Flow
from migrate.plan.records import Refusal
from migrate.plan.regions import Region


class Form(Enum):
    """How the tape reaches the call."""

    NEARBY = auto()
    """It is a variable of the same function, or of one that encloses it."""
    PASSED = auto()
    KEPT = auto()
    """It is an attribute of an object."""


@dataclass(eq=False)
class Use:
    """One execution of a site."""

    site: Site
    flow: Flow
    recorded: list[Step]
    owner: Frame | None = None
    """The frame that opens the tape; None if a caller out of sight must."""
    form: Form = Form.NEARBY
    holder: Instance | None = None
    frames: dict[Frame, list[Step]] = field(default_factory=dict)
    """The frames that record, with the steps that each must hold."""

    @property
    def step(self) -> Step:
        assert self.flow.call.step is not None
        return self.flow.call.step

    @property
    def hops(self) -> list[Frame]:
        return hops(self.flow.call.frame, self.owner)

    @property
    def carriers(self) -> list[Frame]:
        """The hops that take a passed tape as an argument."""
        return [frame for frame in self.hops if not loop_bodies.sees_its_caller(frame)]


def hops(frame: Frame, owner: Frame | None) -> list[Frame]:
    """The frames from `frame` up to, but without, the owner."""
    found = []
    for outer in frame.chain():
        if outer is owner or outer.caller is None:
            break
        found.append(outer)
    return found


@dataclass(eq=False)
class Recording:
    """One `with` block of a tape."""

    region: Region
    holder: str = ""
    """The expression for the object that keeps the tape."""
    hoists: Site | None = None
    """The site whose target moves into the block, so that its call can stay out."""
    watches: list[str] = field(default_factory=list)
    watches_new_variables: bool = False
    uncaches_new_variables: bool = False
    is_nested: bool = False
    """It holds the block of another tape, or lies in one."""


@dataclass(eq=False)
class Watch:
    """A watch that is not at the top of a block."""

    step: Step
    after: bool
    expression: str
    carried_by: list[Frame]
    """The calls through which the tape has to be passed to get there."""
    recording: Recording


@dataclass(eq=False)
class Tape:
    uses: list[Use]
    recordings: list[Recording]
    constructor: tuple[Source, ast.FunctionDef, Step] | None = None
    """Where a tape that is kept on an object is made."""
    name: str = ""
    watches_variables: bool = False
    inner_watches: list[Watch] = field(default_factory=list)

    @property
    def sites(self) -> list[Site]:
        return list({use.site: None for use in self.uses})

    @property
    def sources(self) -> list[Source]:
        recording = [recording.region.source for recording in self.recordings]
        return [*recording, self.constructor[0]] if self.constructor else recording

    def expression(self, holder: str) -> str:
        return f"{holder}.{self.name}" if holder else self.name


class Replan(Exception):
    """What has been learnt makes the decisions so far void."""


class Setbacks:
    """Collects the refusals of one stage, so that a single new attempt takes in all of them."""

    def __init__(self) -> None:
        self.refused: dict[Site, Refusal] = {}
        self.changed = False

    def refuse(self, sites: list[Site], refusal: Refusal) -> None:
        for site in sites:
            self.refused.setdefault(site, refusal)

    def check(self) -> None:
        if self.refused or self.changed:
            raise Replan
