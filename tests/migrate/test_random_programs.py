"""Whatever is rewritten in a random program gives the same numbers, and the check can fail."""

import os
import random

import pytest
from programs import program
from support import contents

from migrate.plan import flow

SEEDS = range(int(os.environ.get("RETAPE_RANDOM_PROGRAMS", "40")))


def check(seed, migrated, runner):
    old, new, result = migrated(program(random.Random(seed)))
    assert "RT221" not in result.codes, result.err
    if contents(new) != contents(old):
        runner.assert_same(old, new, eager=result.status == 0)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_rewrite_keeps_the_numbers(seed, migrated, runner):
    check(seed, migrated, runner)


def test_a_planner_that_opens_tapes_late_is_caught(migrated, runner, monkeypatch):
    def only_the_last_step(self):
        return [max(self.path, key=lambda node: node.time).step] if self.path else []

    monkeypatch.setattr(flow.Flow, "steps", property(only_the_last_step))
    with pytest.raises(AssertionError, match="graph: "):
        for seed in range(40):
            check(seed, migrated, runner)
