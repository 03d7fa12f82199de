"""The text of the helpers that a migrated file gets.

The one that stands in for K.function traces at once and only once, as building a graph does: later
changes to Python values do not reach it, and no side effect is repeated. Unlike tf.function,
wrap_function also lets the code make variables, and like K.function it leaves batch normalisation's
moving averages alone.
"""

from dataclasses import dataclass


@dataclass
class Helper:
    name: str
    tensorflow: str
    backend: str
    takes_phase: bool = False
    splits_phases: bool = False
    """Build one graph for each phase, instead of one that branches."""
    has_control_flow: bool = False
    keeps_intermediates: bool = False
    takes_lists: bool = False
    """Keras 2.2 takes a nested list as one array, where tf.keras takes each of its items."""

    def lines(self) -> list[str]:
        tf, phase = self.tensorflow, self.takes_phase and not self.splits_phases
        build = ["outputs = compute(*feeds)"]
        if self.has_control_flow:
            before, after = control_flow_v2(tf, "had_v2", self.keeps_intermediates)
            build = [*before, *build, *after]
        graph = [
            f"feeds = [{tf}.compat.v1.placeholder(spec.dtype, spec.shape) for spec in specs]",
            *build,
            *(["if learning_phase:", f"\tfeeds.append({self.backend}.learning_phase())"] * phase),
            f"return {self.backend}.function(feeds, outputs)",
        ]
        if phase:
            wrap = f"{tf}.compat.v1.wrap_function"
            trace = [
                'modes = [{"training": False}, {"training": True}] if learning_phase else [{}]',
                f"traced = [{wrap}(lambda *x: compute(*x, **mode), specs) for mode in modes]",
            ]
            chosen = "traced[learning_phase and 1 in arrays[len(specs) :]]"
        else:
            trace, chosen = [f"traced = {tf}.compat.v1.wrap_function(compute, specs)"], "traced"
        composites = "expand_composites=True"  # the gradient of an embedding is sparse
        body = [
            '"""Trace `compute` once, as a function from a list of arrays to NumPy arrays."""',
            f"specs = [{tf}.TensorSpec(x.shape, x.dtype) for x in {tf}.nest.flatten(inputs)]",
            *(self._split() if self.splits_phases else ()),
            f"if not {tf}.executing_eagerly():",
            *indented(graph),
            *trace,
            "",
            "def call(arrays):",
            *indented(self._flatten()),
            f"\ttensors = [{tf}.constant(x, spec.dtype) for x, spec in zip(arrays, specs)]",
            f"\tresults = {chosen}(*tensors)",
            f"\treturn {tf}.nest.map_structure(lambda x: x.numpy(), results, {composites})",
            "",
            "return call",
        ]
        option = ", learning_phase=False" * self.takes_phase
        return [f"def {self.name}(inputs, compute{option}):", *indented(body)]

    def _flatten(self) -> list[str]:
        flatten = f"arrays = {self.tensorflow}.nest.flatten(arrays)"
        if not self.takes_lists:
            return [flatten]
        count = "len(specs)" + " + learning_phase" * self.takes_phase
        return [
            f"if not isinstance(arrays, (list, tuple)) or len(arrays) < {count}:",
            f"\t{flatten}",
        ]

    def _split(self) -> list[str]:
        each = f"{self.name}(inputs, lambda *x: compute(*x, training=training))"
        return [
            "if learning_phase:",
            "\tby_phase = [",
            f"\t\t{each}",
            "\t\tfor training in (False, True)",
            "\t]",
            f"\treturn lambda x: by_phase[1 in {self.tensorflow}.nest.flatten(x)[len(specs) :]](x)",
        ]


def with_phase_first(name: str) -> list[str]:
    return [f"def {name}(function):", "\treturn lambda arrays: function([*arrays[1:], arrays[0]])"]


def call_with_override(name: str, tf: str) -> list[str]:
    return [
        f"def {name}(overrides, model, inputs, **mode):",
        '\t"""A tape honours a gradient override only in a function that it calls as a whole."""',
        "",
        "\tdef call(*tensors):",
        f"\t\twith {tf}.compat.v1.get_default_graph().gradient_override_map(overrides):",
        f"\t\t\treturn model({tf}.nest.pack_sequence_as(inputs, tensors), **mode)",
        "",
        f"\ttensors = {tf}.nest.flatten(inputs)",
        f"\tspecs = [{tf}.TensorSpec(x.shape, x.dtype) for x in tensors]",
        f"\treturn {tf}.compat.v1.wrap_function(call, specs)(*tensors)",
    ]


def control_flow_v2(
    tensorflow: str, flag: str, keeps_intermediates: bool
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The lines before and after a block: the rest of the program keeps its control flow."""
    v1 = f"{tensorflow}.compat.v1"
    before = (
        "# A tape cannot follow TF1's branches and loops, which some layers make.",
        f"{flag} = {v1}.control_flow_v2_enabled()",
        f"{v1}.enable_control_flow_v2()",
        f"{v1}.experimental.output_all_intermediates(False)",
    )
    return before, (
        f"{v1}.experimental.output_all_intermediates({keeps_intermediates or None})",
        f"if not {flag}:",
        f"\t{v1}.disable_control_flow_v2()",
    )


def indented(lines: list[str]) -> list[str]:
    return [line and f"\t{line}" for line in lines]
