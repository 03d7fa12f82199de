"""The cases of tf.gradients in corpus/cases, migrated and run."""

import pytest
from support import ROOT, contents, retape

GROUPS = [ROOT / "corpus/cases" / group for group in ("local", "program", "traps")]
CASES = sorted(path for group in GROUPS for path in group.iterdir() if path.name != "__pycache__")
REFUSED = {
    "branches_built_in_threads": {"RT202"},
    "cached_variable_read": {"RT207"},
    "call_in_a_generator_expression": {"RT205"},
    "call_resumed_after_a_yield": {"RT205"},
    "defun_on_the_path": {"RT202"},
    "forward_pass_in_generator": {"RT205"},
    "frozen_keras_weights": {"RT212"},
    "gradient_op_fetched_by_name": {"RT211"},
    "imported_graph_def": {"RT111"},
    "loop_is_given_part_of_the_forward_pass": {"RT213"},
    "loop_with_back_prop_off": {"RT206"},
    "ops_under_init_scope": {"RT202"},
    "outer_call_over_loop_gradient_that_stays": {"RT210", "RT216"},
    "override_scope_with_two_results": {"RT201"},
    "ref_variable_read_after_update": {"RT105"},
    "regularizer_set_on_the_scope": {"RT208"},
    "rows_taken_from_an_override": {"RT201"},
    "stop_gradients_on_one_split_output": {"RT214"},
    "variable_asks_to_be_a_ref": {"RT220"},
    "variable_changes_its_shape": {"RT105"},
    "variable_fetched_by_name": {"RT105"},
    "variable_with_augmented_assignment": {"RT105"},
}


def files_of(case):
    return contents(case) if case.is_dir() else {"main.py": case.read_bytes()}


def cases(keep):
    chosen = [case for case in CASES if keep(case)]
    return pytest.mark.parametrize(
        "case", chosen, ids=[f"{c.parent.name}/{c.stem}" for c in chosen]
    )


@cases(lambda case: case.stem not in REFUSED)
def test_migrates_to_the_same_numbers(case, migrated, runner):
    old, new, result = migrated(files_of(case))
    assert result.status == 0, result.err
    assert contents(new) != contents(old)
    runner.assert_same(old, new)
    again = retape("migrate", new)
    assert (again.status, again.out) == (0, b"")


@cases(lambda case: case.stem in REFUSED)
def test_refuses_and_changes_nothing(case, migrated):
    old, new, result = migrated(files_of(case))
    assert (result.status, result.codes) == (1, REFUSED[case.stem])
    assert contents(new) == contents(old)


@cases(lambda case: case.stem not in REFUSED and b"v2_behavior" in files_of(case)["main.py"])
def test_session_programs_keep_their_numbers_on_tf1(case, migrated, tf1_runner):
    old, new, _ = migrated(files_of(case))
    tf1_runner.assert_same(old, new)


def test_an_imported_graph_is_enclosed_with_unsafe(migrated, runner, tf1_runner):
    case = ROOT / "corpus/cases/traps/imported_graph_def.py"
    old, new, result = migrated(files_of(case), "--unsafe")
    assert result.status == 0
    runner.assert_same(old, new)
    tf1_runner.assert_same(old, new)
