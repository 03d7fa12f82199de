"""Which of TensorFlow's defaults a program may run under."""

from migrate.analysis.project import Project
from migrate.analysis.trace import Run, Step, Switch

_DISABLES = {
    Switch.RESOURCE_VARIABLES: "disable_resource_variables",
    Switch.CONTROL_FLOW_V2: "disable_control_flow_v2",
}
_ONLY_FOR_TF2 = {"disable_eager_execution", "enable_v2_behavior", "enable_eager_execution"}


def may_be_tf1(project: Project, run: Run) -> bool:
    """Whether ref variables and v1 control flow may be the defaults.

    A program that uses Sessions is taken to run on TF 1.15, unless its header shows otherwise.
    """
    settings = {name for name, _ in run.settings}
    if settings & {"disable_v2_behavior", *_DISABLES.values()}:
        return True
    if settings & _ONLY_FOR_TF2:
        return False
    if run.has_unknown_inputs:
        return project.uses_graph_api or project.is_library(run.entry)
    return any(source.uses_graph_api for source in run.sources)


def is_written_for_tf1(project: Project, run: Run) -> bool:
    """Whether it has TF1's defaults without asking for them, and so runs on TF 1.15 itself."""
    return may_be_tf1(project, run) and all(
        name != "disable_v2_behavior" for name, _ in run.settings
    )


def could_also_be_tf1(run: Run) -> bool:
    """Whether anything at all leaves room for TF 1.15, on which some loops fail silently."""
    return run.has_unknown_inputs or any(source.uses_graph_api for source in run.sources)


def last_setting(run: Run, switch: Switch) -> tuple[bool, Step] | None:
    """Whether the program's own last word turns the switch on, and where it says so."""
    meanings = {
        switch.value: True,
        "enable_v2_behavior": switch in _DISABLES,
        **dict.fromkeys((_DISABLES.get(switch, ""), "disable_v2_behavior"), False),
    }
    said = [(meanings[name], step) for name, step in run.settings if name in meanings]
    return said[-1] if said else None
