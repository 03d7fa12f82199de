"""Puts a mismatch into words, and names its likely cause from what the probes noted."""

from typing import Any

from equivalence.probe.pairing import reordered
from equivalence.probe.recording import Call

LEFTOVER_INDEX = "a leftover [0]: tf.gradients returned a list, but the tape returns the tensor"
USE = "the result itself matches, but the code that uses it has changed"
_LOST_PATH = "ops between a source and the target ran outside the tape, or before the watch"
DORMANT = f"{_LOST_PATH}. That path adds nothing on these steps, but may on later ones"
PYTHON = "the gradients match, but the Python code around them has changed"
TAPE_DIFFERS = f"{_LOST_PATH}; or the path has a gradient_override_map"


def name_result(call: Call, number: int) -> str:
    source = call.sources[number] if number < len(call.sources) else ""
    return f"gradient for {source or f'source {number}'}"


def count_results(old: int, new: int) -> str:
    return f"{new} results where the original has {old}"


def structural_difference(old: Call, new: Call) -> tuple[str, str] | None:
    """A difference that shows without running anything, and its cause."""
    if len(old.connected) != len(new.connected):
        return count_results(len(old.connected), len(new.connected)), "the sources differ"
    connected = reordered(new.connected, new.sources, old.sources)
    for number, (before, after) in enumerate(zip(old.connected, connected, strict=True)):
        if before and not after:
            cause = f"the source is not watched, or {_LOST_PATH}"
            return f"{name_result(old, number)}: None where the original has a tensor", cause
        if after and not before:
            cause = "a stop_gradient was dropped, or unconnected_gradients differs"
            return f"{name_result(old, number)}: a tensor where the original has None", cause
    return None


def has_leftover_index(
    old: Call, new: Call, old_notes: dict[str, Any], new_notes: dict[str, Any]
) -> bool:
    deeper: bool = new_notes.get("indexed", 0) > old_notes.get("indexed", 0)
    return new.bare and not old.bare and deeper


def latent_fault(old_notes: dict[str, Any], new_notes: dict[str, Any]) -> str:
    """A change that shows in the graph, though it had no effect on the checked steps."""
    if old_notes.get("clipped") and new_notes.get("clipped") is False:
        return "only the original clips or masks the result"
    return str(new_notes.get("latent", ""))


def likely_cause(
    old: Call, new: Call, old_notes: dict[str, Any], new_notes: dict[str, Any], moved: bool
) -> str:
    """`moved` says that the targets already differ."""
    twin = new_notes.get("twin")
    if has_leftover_index(old, new, old_notes, new_notes):
        return LEFTOVER_INDEX
    if moved:
        return "the target differs too: the forward pass changed, or began from another state"
    if old.weighted and not new.weighted:
        return "grad_ys was dropped: pass it as output_gradients"
    if old.stops and not new.stops and twin != "original":
        return "stop_gradients= is not reproduced on the tape"
    if "override" in old_notes and not new.legacy and twin != "tape":
        return "the path has a gradient_override_map, which a tape ignores"
    if twin == "original":
        return f"tf.gradients on the same tensors is right, so {_LOST_PATH}"
    if old_notes.get("upstream"):
        return (
            "it differentiates an earlier gradient, which is wrong, was not recorded, "
            "or has output_gradients that were computed outside the tape"
        )
    if twin == "tape" or new.legacy:
        return "the arguments or the forward pass changed, as by a dropped stop_gradient"
    return f"{_LOST_PATH}; or a stop_gradient or an argument changed"
