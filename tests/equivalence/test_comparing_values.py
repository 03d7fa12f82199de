"""The comparison of two values, their storage, and the pairing of names."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from equivalence.probe.pairing import pair_names, reordered
from equivalence.probe.recording import Note, Recording, RecordingFull, Writer, process_directory
from equivalence.probe.values import Sparse, compare, slack_for

seeded = settings(derandomize=True, max_examples=50, deadline=None)
ONES = np.ones((2, 2), np.float32)


@pytest.mark.parametrize(
    ("actual", "words"),
    [
        (None, "None where the original has a tensor"),
        (ONES[0], "shape (2,)"),
        (ONES.astype(np.float64), "dtype float64"),
        (np.float32([[1, 1], [np.nan, 1]]), "element [1, 0] is nan"),
        (np.float32([[1, np.inf], [1, 1]]), "element [0, 1] is inf"),
        (np.float32([[1, 1.25], [1, 1.5]]), "element [1, 1] is 1.5 where the original has 1"),
    ],
)
def test_a_difference_is_named(actual, words):
    assert words in compare(ONES, actual).problem


@pytest.mark.parametrize("scale", [1e-12, 1.0, 1e12])
def test_the_tolerance_follows_the_tensor_and_its_dtype(scale):
    expected = np.array([1.0, 1e-7]) * scale
    rounded, wrong = expected + 1e-6 * scale, expected * 1.001
    assert not compare(np.float32(expected), np.float32(rounded)).problem
    assert compare(np.float32(expected), np.float32(wrong)).problem
    assert compare(expected, rounded).problem


@seeded
@given(arrays(np.float32, array_shapes(min_dims=0, min_side=0)))
def test_any_array_equals_itself_and_only_numbers_inform(array):
    found = compare(array, array.copy())
    assert not found.problem
    assert found.informative == any(np.isfinite(x) and x != 0 for x in array.flat)


@seeded
@given(st.lists(st.tuples(st.integers(0, 4), st.integers(1, 9)), min_size=1))
def test_a_sparse_gradient_equals_its_dense_form(entries):
    indices, values = np.array(entries).T
    sparse = Sparse(np.float32(values), indices, 5)
    dense = np.float32(np.bincount(indices, values, minlength=5))
    assert not compare(sparse, dense).problem
    assert compare(sparse, dense + np.float32([0, 0, 0, 1, 0])).problem.startswith("element [3]")


def test_a_huge_table_is_never_built():
    rows = 10**15
    expected = Sparse(ONES, np.array([7, rows - 1]), rows)
    assert not compare(expected, Sparse(ONES, np.array([rows - 1, 7]), rows)).problem
    assert (
        "element [7, 0]" in compare(expected, Sparse(ONES, np.array([8, rows - 1]), rows)).problem
    )


def test_noise_is_allowed_only_up_to_the_tolerance_of_the_largest_result():
    results = [ONES, ONES * 1e-9, ONES * 1e-9]
    assert slack_for(results, [0.5, 1e-8, 0.5]) == pytest.approx([2e-5, 1e-8, 2e-5])


def test_values_survive_a_recording(tmp_path):
    writer = Writer(tmp_path)
    texts = np.array([[b"a\0", b""]], dtype=object)
    values = [None, ONES, texts, Sparse(ONES, np.array([3, 3]), None)]
    writer.write(Note(0, "stored", [writer.store(value) for value in values]))
    recording = Recording(process_directory(tmp_path, writer.number))
    nothing, dense, strings, sparse = map(recording.load, recording.notes[0]["stored"])
    assert nothing is None
    assert strings.tolist() == texts.tolist()
    assert not compare(ONES, dense).problem
    assert not compare(values[3], sparse).problem


def test_a_recording_stops_at_its_cap_and_stores_equal_arrays_once(tmp_path):
    writer = Writer(tmp_path, cap=ONES.nbytes)
    assert writer.store(ONES) == writer.store(ONES.copy())
    with pytest.raises(RecordingFull):
        writer.store(2 * ONES)


def test_a_recording_never_unpickles(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="pickle"):
        Recording(tmp_path).load("objects.npy")


def test_inputs_pair_by_name_and_else_by_order():
    assert pair_names(["a", "b"], ["b", "a"]) == {"a": "a", "b": "b"}
    assert pair_names(["mul_1", "mul_2"], ["mul_2", "mul_3"]) == {
        "mul_2": "mul_1",
        "mul_3": "mul_2",
    }
    assert pair_names(["a", "b"], ["a", "extra", "b"]) == {"a": "a", "b": "b"}


def test_results_follow_a_permutation_of_their_sources_but_not_a_shift_of_names():
    assert reordered([0, 1, 2], ["mul", "v", "w"], ["mul_1", "w", "v"]) == [0, 2, 1]
    assert reordered([0, 1], ["mul_1", "mul_2"], ["mul_2", "mul_3"]) == [0, 1]
