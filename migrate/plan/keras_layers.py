"""What Keras layers on a path may have computed where no tape sees it."""

import re
from collections.abc import Iterator

from migrate.analysis import variables
from migrate.analysis.trace import Run, Trace
from migrate.analysis.values import Kind, Trait
from migrate.plan.flow import Flow, place_of
from migrate.plan.records import Finding

_CUSTOM_OBJECTS = re.compile(rb"custom_object|CustomObjectScope")
_SLICES_WEIGHTS = re.compile(r"keras\..*(LSTM\w*|GRU\w*|load_model|model_from_\w+)$")


def assumptions(trace: Trace, flow: Flow) -> Iterator[Finding]:
    made = trace.keras_objects
    holders = [node for node in flow.behind if node in made] if made else []
    if holders:
        yield from of_custom_objects(flow.call.run)
    # Keras 2.2 computes with a layer's weights once, when it builds the layer.
    old = [part for node in holders for part in variables.parts_of(node) if part in made]
    old = [p for p in old if made[p].startswith("keras.") and flow.sources.keys() & p.owned]
    for layer in (layer for layer in old if _SLICES_WEIGHTS.match(made[layer])):
        message = "assumes no LSTM or GRU of Keras 2.2, which slices its weights before the tape"
        yield Finding("RT133", message, place_of(layer))
        return
    for node in flow.path if old else ():
        if node.label == "losses" and Trait.INNER in node.traits and node.kind is Kind.UNKNOWN:
            message = "assumes no Keras 2.2, which computes weight penalties before the tape"
            yield Finding("RT133", message, place_of(node))
            return


def of_custom_objects(run: Run) -> Iterator[Finding]:
    """Keras calls the layers and activations that it knows by name where that is not followed."""
    overrides = any(source.contains("gradient_override_map") for source in run.sources)
    if overrides and any(_CUSTOM_OBJECTS.search(source.raw) for source in run.sources):
        yield Finding("RT103", "assumes that no custom object of Keras overrides a gradient")
