"""Describe a new parameter in a docstring that lists the others, in the same style."""

import re

from migrate.source.document import split_lines

_DESCRIPTION = "The tf.GradientTape that records the forward pass."


def entry_for(docstring: str, known: list[str], name: str) -> tuple[int, str] | None:
    """The offset in the docstring's source, and the text, of the entry to add."""
    names = "|".join(map(re.escape, known))
    entry = re.compile(rf"([ \t]+)(:param (?:\w+ )?|@param |[-*] )?({names})( ?:| \(| --?) ?")
    lines = split_lines(docstring)
    matches = [(i, match) for i, line in enumerate(lines) if (match := entry.match(line))]
    listed = [(i, match) for i, match in matches if match[1] == matches[0][1][1]]
    if not known or not listed:
        return None
    last, match = listed[-1]
    indent, marker, _, separator = match.groups("")
    end = last + 1
    while end < len(lines) and (
        lines[end].startswith((f"{indent} ", f"{indent}\t", f"{indent}:type "))
        and lines[end].strip()
    ):
        end += 1
    if end == len(lines):  # the closing quotes are on the entry's own line
        return None
    newline = lines[last][len(lines[last].rstrip("\r\n")) :]
    if separator == " :" and not marker:
        body_indent = indent + "    "
        text = f"{indent}{name} : tf.GradientTape{newline}{body_indent}{_DESCRIPTION}"
    else:
        marker = ":param " if marker.startswith(":param") else marker
        text = f"{indent}{marker}{name}{separator.replace(' (', ':')} {_DESCRIPTION}"
    return sum(map(len, lines[:end])), text + newline
