"""Questions about the analysis's nodes that need no knowledge of tapes."""

from collections.abc import Callable, Iterable

from migrate.analysis.values import Kind, Node, Trait


def closure[T](starts: Iterable[T], links: Callable[[T], Iterable[T]]) -> dict[T, None]:
    found = dict.fromkeys(starts)
    pending = list(found)
    while pending:
        for other in links(pending.pop()):
            if other not in found:
                found[other] = None
                pending.append(other)
    return found


def passed_on(node: Node) -> tuple[Node, ...]:
    """The inputs that the node may be, or hold, with no op in between."""
    is_holder = node.kind in (Kind.OBJECT, Kind.VARIABLE) or Trait.INNER in node.traits
    return node.inputs if is_holder or not node.is_op else node.may_be


def is_in_call(node: Node) -> bool:
    """Whether the call() of the project's own layer or model makes the op."""
    frames = node.step.frame.chain() if node.step else ()
    return any(f.function and getattr(f.function.node, "name", "") == "call" for f in frames)


def is_unseen(node: Node) -> bool:
    return Trait.UNSEEN in node.traits and node.is_op and node.kind is not Kind.OBJECT
