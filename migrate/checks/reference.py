"""The rule reference. `python -m migrate.checks.reference > docs/rules.md` renews it."""

from migrate.checks.rules import RULES

_OPENING = """\
# Rules of `retape check`

This page is made from the rules' declarations by `python -m migrate.checks.reference`, and
`retape explain CODE` prints the same text. In each example, `-` marks the mistake and `+` the
remedy. The tests run both versions, with TensorFlow 2 as `tf`. [Checking](checking.md) describes
the command.

| Code | Mistake | `--fix` |
|---|---|---|
"""


def page() -> str:
    rules = sorted(RULES, key=lambda rule: rule.code)
    rows = (f"| {rule.code} | {rule.title} | {'yes' if rule.fixes else 'no'} |\n" for rule in rules)
    sections = (f"\n## {rule.code}: {rule.title}\n\n{rule.text}\n" for rule in rules)
    return "".join([_OPENING, *rows, *sections])


if __name__ == "__main__":
    print(page(), end="")
