"""The tape's call that takes a legacy call's place, with a result of the same structure."""

import ast

from migrate.analysis import syntax
from migrate.analysis.entries import Site
from migrate.analysis.values import (
    Node,
)
from migrate.plan import output_gradients
from migrate.plan.arguments import as_list, expressions, first_item, shapes
from migrate.plan.records import (
    AS_IT_IS,
    Argument,
    Code,
    Edit,
    Refusal,
    Replace,
    Retarget,
)

_KEYWORDS = {"ys": "target", "xs": "sources"}


def gradient(site: Site, tape: str, tensorflow: str, target: str | None, gated: bool) -> list[Edit]:
    """The edits to the call. `target` names the variable that its target was moved to."""
    given = expressions(site)
    keywords = {keyword.value for keyword in site.call.keywords}
    edits: list[Edit] = [Replace(given["ys"], (target,))] if target else []
    subscript = first_item(site) if shapes(site, "xs") == {Node} else None
    is_display = isinstance(given["xs"], ast.Tuple)
    wrapping = AS_IT_IS if subscript or is_display else as_list(site, "xs", tensorflow)
    changes = {
        given[name]: Argument(_KEYWORDS[name] if given[name] in keywords else None, *how)
        for name, how in (("ys", (AS_IT_IS, False)), ("xs", (wrapping, is_display)))
    }
    if "grad_ys" in given:
        wrapping, fills = output_gradients.fill_in_ones(site, tensorflow, target)
        changes[given["grad_ys"]] = Argument("output_gradients", wrapping)
        edits += fills + output_gradients.convert_plain_data(site, tensorflow)
    if "unconnected_gradients" in given:
        changes[given["unconnected_gradients"]] = Argument("unconnected_gradients")
    outer = (f"{tensorflow}.tuple(", ")") if gated and not subscript else AS_IT_IS
    return [*edits, Retarget(site.call, f"{tape}.gradient", changes, outer, subscript)]


def hessians(
    site: Site, tape: str, tensorflow: str, slopes: str, may_be_sparse: bool
) -> tuple[Code, Edit]:
    """The line that ends the block, and what replaces the call."""
    given = expressions(site)
    if not syntax.is_plain(given["xs"]):
        raise Refusal("RT215", "the sources of the Hessian are computed in the call")
    xs = ast.unparse(given["xs"])
    if shapes(site, "xs") == {Node}:
        jacobian, subscript = f"{tape}.jacobian({slopes}, {xs})", first_item(site)
        edit = (
            Replace(subscript, (jacobian,)) if subscript else Replace(site.call, (f"[{jacobian}]",))
        )
    else:
        xs = xs.join(as_list(site, "xs", tensorflow))
        edit = Replace(site.call, (f"[{tape}.jacobian(g, x) for g, x in zip({slopes}, {xs})]",))
    before, after = AS_IT_IS
    if may_be_sparse:  # on TF 1.15, jacobian() does not take an IndexedSlices
        before, after = f"{tensorflow}.nest.map_structure({tensorflow}.convert_to_tensor, ", ")"
    return (f"{slopes} = {before}{tape}.gradient(", given["ys"], f", {xs}){after}"), edit
