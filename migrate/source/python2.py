"""Spell Python 2 as Python 3 that does the same with tensors, line for line.

The result is only analysed, so that calls from and into such a file are seen. It is never saved.
"""

import re

_STARTS_STATEMENT = r"(?P<lead>(?:^|[:;])[ \t]*)"
_RULES = (
    # `print, a, b` is a tuple of the same expressions, wherever the statement ends.
    (r"print[ \t]*(?=[\w'\"`{\[~\\])", "print, "),
    (r"exec[ \t]+(?=[\w'\"])", "exec(), "),
    (r"(except[ \t]+(?:[\w.]+|\([^()]*\)))[ \t]*,", r"\2 as "),
    (r"(raise[ \t]+[\w.]+)[ \t]*,", r"\2 or "),
)
_STATEMENTS = [(re.compile(_STARTS_STATEMENT + old), r"\g<lead>" + new) for old, new in _RULES]
_TOKENS = [
    (re.compile(old), new)
    for old, new in (
        (r"<>", "!="),
        (r"`([^`]*)`", r"repr(\1)"),
        (r"\b(\d+|0[xX][\da-fA-F]+)[lL]\b", r"\1"),
        (r"(?<![\w.])(?<![eE][-+])0+(?=[1-9]\d*(?![\w.]))", ""),
        (r"\b[uU](?=[rR]['\"])", ""),
    )
]
_TEXT = re.compile(
    r"#[^\r\n]*"
    r"|(?P<quote>\"\"\"|''')(?:\\.|[^\\])*?(?P=quote)"
    r"|\"(?:\\.|[^\"\\\r\n])*\"|'(?:\\.|[^'\\\r\n])*'",
    re.DOTALL,
)
_HELD = re.compile(r"'(\d+)'")
_INDENTATION = re.compile(r"^[ \t]+")


def as_python_3(code: str) -> str:
    texts: list[str] = []

    def hold(match: re.Match[str]) -> str:
        texts.append(match[0])
        return f"'{len(texts) - 1}'"

    lines = []
    for line in re.split(r"(?<=\n)", _TEXT.sub(hold, code)):
        line = _INDENTATION.sub(lambda match: match[0].expandtabs(), line)
        for pattern, new in (*_STATEMENTS, *_TOKENS):
            line = pattern.sub(new, line)
        lines.append(line)
    return _HELD.sub(lambda match: texts[int(match[1])], "".join(lines))
