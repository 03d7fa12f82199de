"""Changes to argument and parameter lists, made on LibCST so that comments and layout stay."""

import re
from collections.abc import Sequence

import libcst as cst

from migrate.plan.records import AS_IT_IS, AddArgument, AddParameter, Argument, Retarget, Wrapping

_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def _parse_call(text: str) -> tuple[cst.Module, cst.Call]:
    module = cst.parse_module(f"({text})")
    line = cst.ensure_type(module.body[0], cst.SimpleStatementLine)
    call = cst.ensure_type(cst.ensure_type(line.body[0], cst.Expr).value, cst.Call)
    return module, call.with_changes(lpar=(), rpar=())


def retarget(text: str, edit: Retarget) -> str:
    module, call = _parse_call(text)
    written = [*edit.call.args, *(keyword.value for keyword in edit.call.keywords)]
    kept: list[cst.Arg] = []
    comments: list[str] = []
    for node, arg in zip(written, call.args, strict=True):
        if node in edit.arguments:
            kept.append(_translate(module, arg, edit.arguments[node]))
        else:
            comments += _comments(module, arg)
    if written[-1] not in edit.arguments:
        # The last argument that stays takes over the layout of the closing bracket.
        last = call.args[-1]
        if not _comments(module, kept[-1]):
            kept[-1] = kept[-1].with_changes(
                comma=last.comma, whitespace_after_arg=last.whitespace_after_arg
            )
            comments = [c for c in comments if c not in _comments(module, last)]
    new = call.with_changes(func=cst.parse_expression(edit.function), args=kept)
    code = module.code_for_node(new)
    if comments:
        newline = module.default_newline
        head, bracket, tail = code.partition("(")
        code = (
            f"{head}{bracket}  {'  '.join(comments)}{newline}{_continuation(text)}{tail.lstrip()}"
        )
    return code.join(edit.wrapping)


def _continuation(text: str) -> str:
    return next(iter(re.findall(r"[\r\n]([ \t]+)\S", text)), "    ")


def _comments(module: cst.Module, arg: cst.Arg) -> list[str]:
    return re.findall(r"#[^\r\n]*", module.code_for_node(arg.with_changes(value=cst.Name("_"))))


def _translate(module: cst.Module, arg: cst.Arg, how: Argument) -> cst.Arg:
    value = arg.value
    if how.as_list and isinstance(value, cst.Tuple):
        elements = list(value.elements)
        if len(elements) == 1:
            elements = [elements[0].with_changes(comma=cst.MaybeSentinel.DEFAULT)]
        opening = cst.LeftSquareBracket(value.lpar[0].whitespace_after)
        value = cst.List(
            elements, opening, cst.RightSquareBracket(value.rpar[-1].whitespace_before)
        )
    if how.wrapping != AS_IT_IS:
        value = _wrap(module, value, how.wrapping)
    if how.keyword is None:
        return arg.with_changes(value=value)
    equal = arg.equal if arg.keyword else _TIGHT
    return arg.with_changes(value=value, keyword=cst.Name(how.keyword), equal=equal)


def _wrap(module: cst.Module, value: cst.BaseExpression, wrapping: Wrapping) -> cst.BaseExpression:
    return cst.parse_expression(
        module.code_for_node(value).join(wrapping), module.config_for_parsing
    )


def _append[Item: (cst.Arg, cst.Param)](
    items: Sequence[Item], new: Item, opening: cst.CSTNode, closing: str
) -> list[Item]:
    """Add an item last: on a line of its own if the others have theirs."""
    if not items:
        return [new]
    *others, last = items
    gaps = [item.comma.whitespace_after for item in others if isinstance(item.comma, cst.Comma)]
    gaps = gaps or [opening]  # type: ignore[list-item]
    gap: cst.BaseParenthesizableWhitespace = cst.SimpleWhitespace(" ")
    breaks = [g for g in gaps if isinstance(g, cst.ParenthesizedWhitespace)]
    if len(breaks) == len(gaps):
        gap = breaks[-1].with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
    new = new.with_changes(comma=last.comma, **{closing: getattr(last, closing)})
    last = last.with_changes(
        comma=cst.Comma(whitespace_after=gap), **{closing: cst.SimpleWhitespace("")}
    )
    return [*others, last, new]


def add_argument(text: str, edit: AddArgument) -> str:
    module, call = _parse_call(text)
    args = [
        arg.with_changes(
            value=arg.value.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        )
        if isinstance(arg.value, cst.GeneratorExp) and not arg.value.lpar
        else arg
        for arg in call.args
    ]
    new = cst.Arg(cst.parse_expression(edit.value), cst.Name(edit.keyword), _TIGHT)
    args = _append(args, new, call.whitespace_before_args, "whitespace_after_arg")
    return module.code_for_node(call.with_changes(args=args))


def add_parameter(header: str, edit: AddParameter) -> str:
    """`header` runs from `def` to the first statement of the body."""
    module = cst.parse_module(header + "pass")
    function = cst.ensure_type(module.body[0], cst.FunctionDef)
    params, opening = function.params, function.whitespace_before_params
    new = cst.Param(cst.Name(edit.name))
    if edit.optional:
        new = new.with_changes(default=cst.Name("None"), equal=_TIGHT)
    field = "params" if params.star_arg is cst.MaybeSentinel.DEFAULT else "kwonly_params"
    items = getattr(params, field)
    grown = (
        [*items, new]
        if params.star_kwarg
        else _append(items, new, opening, "whitespace_after_param")
    )
    changed = function.with_changes(params=params.with_changes(**{field: grown}))
    return module.with_changes(body=[changed]).code.removesuffix("pass")
