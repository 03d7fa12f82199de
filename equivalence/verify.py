"""Runs a command on two versions of a tree and compares their gradients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from equivalence import conduct, noise, reference
from equivalence.attribution import attribute
from equivalence.findings import compare_recordings
from equivalence.launch import Ending
from equivalence.options import HarnessError, RunOptions
from equivalence.probe.messages import lacks_a_deterministic_kernel
from equivalence.sameness import has_same_code
from equivalence.scratch import Tree
from equivalence.tapes import added_tapes, unopened
from equivalence.verdicts import Outcome, SiteRef, Verdict, Verification
from equivalence.workbench import Side, Workbench, open_workbench

_OUTPUT_LINES = 15


@dataclass(frozen=True)
class _Trial:
    """One side recorded and another replayed."""

    first: Ending
    second: Ending | None
    verification: Verification
    unstable: Sequence[noise.Instability] = ()

    @property
    def failure(self) -> str:
        return (self.second or self.first).failure


def verify(
    old: Tree, new: Tree, command: Sequence[str], options: RunOptions, sites: Sequence[SiteRef]
) -> Verification:
    if not command:
        raise HarnessError(
            "there is no command to run: give one after --, as in -- python train.py"
        )
    old_tree, new_tree = (replace(tree, root=_directory(tree.root)) for tree in (old, new))
    if options.emit_tests is not None:
        reference.check_destination(options.emit_tests)
    before = Side("the original", old_tree, options.old_python)
    after = Side("the new version", new_tree, options.new_python)
    with open_workbench(command, options, [old_tree.root, new_tree.root], sites) as bench:
        if before.python == after.python:
            trial = _try(bench, before, after, sites)
        else:
            trial = _try_across_versions(bench, before, after, sites)
        verification = replace(
            trial.verification,
            old_runtime=trial.first.runtime,
            new_runtime=trial.second.runtime if trial.second else "",
            notes=(*trial.verification.notes, *bench.notes),
        )
        if changed := bench.changed_files():
            more = f" and {len(changed) - 1} more" if len(changed) > 1 else ""
            verification = _noting(
                verification,
                f"Warning: {changed[0]}{more} changed during the runs. "
                "An absolute path in the program's code leads past the scratch copy.",
            )
        if options.emit_tests is not None:
            note = reference.emit(
                bench, trial.first.recording, verification, trial.unstable, new_tree.root, command
            )
            verification = _noting(verification, note)
    return verification


def _directory(path: Path) -> Path:
    if not path.is_dir():
        raise HarnessError(f"{path} is not a directory")
    return path.resolve()


def _noting(verification: Verification, *notes: str) -> Verification:
    return replace(verification, notes=(*verification.notes, *notes))


def _try(bench: Workbench, before: Side, after: Side, sites: Sequence[SiteRef]) -> _Trial:
    same_code = has_same_code(before.tree, after.tree, bench.links)
    bench.follows_all_updates = not same_code
    first, second = bench.record_and_replay(before, after)
    last = second or first
    findings = compare_recordings(first.recording, last.recording, last.failure) if second else []
    # A gradient that the program never fetches fails only in the probe's own evaluation.
    errors = [*(last.output.splitlines() if last.failure else ()), *(f.detail for f in findings)]
    refusal = next(filter(lacks_a_deterministic_kernel, reversed(errors)), "").strip()
    if refusal and bench.deterministic:
        bench.deterministic = False
        trial = _try(bench, before, after, sites)
        note = f"An op has no deterministic kernel, so determinism was turned off ({refusal})."
        return replace(trial, verification=_noting(trial.verification, note))
    if second is None:
        return _Trial(first, None, _all_failed(Outcome.ORIGINAL_FAILS, before, first, sites))
    repeated = []
    # The original may show the same difference against itself.
    if any(noise.could_be_noise(f) or conduct.has_departed(f, same_code) for f in findings):
        again = bench.run(before, first.recording)
        repeated = compare_recordings(first.recording, again.recording, again.failure)
    unstable = noise.instabilities(repeated)
    findings = noise.settle(findings, unstable, same_code)
    verification = attribute(conduct.settle(findings, repeated, same_code), sites)
    if verification.ok:
        verification = _with_unopened_tapes(verification, before, after, bench, second)
    if second.failure:
        verification = _noting(verification, _failure_note(after, second))
    if first.stopped:
        verification = _noting(
            verification,
            "The command was stopped once it only repeated itself. Later code was not checked.",
        )
    if not first.runtime:
        verification = _noting(verification, "The command never imported TensorFlow.")
    return _Trial(first, second, verification, unstable)


def _with_unopened_tapes(
    verification: Verification, before: Side, after: Side, bench: Workbench, ending: Ending
) -> Verification:
    idle = unopened(added_tapes(before.tree, after.tree, bench.links), ending.recording)
    if not idle:
        return verification
    places = ", ".join(
        f"{tape.path}, in {tape.function[1:] or 'a cell'}"
        if tape.path == after.tree.exported
        else f"{tape.path}:{tape.line}"
        for tape in idle
    )
    note = f"These tapes of the new version never ran, so they were not checked: {places}"
    return _noting(replace(verification, unopened=idle), note)


def _all_failed(
    outcome: Outcome, side: Side, ending: Ending, sites: Sequence[SiteRef]
) -> Verification:
    verdicts = tuple(Verdict(site, outcome, ending.failure) for site in sorted(sites))
    return Verification(verdicts, notes=(_failure_note(side, ending),))


def _failure_note(side: Side, ending: Ending) -> str:
    lines = ending.output.rstrip().splitlines()[-_OUTPUT_LINES:]
    return "\n  ".join([f"The command failed on {side.name}: {ending.failure}", *lines])


def _try_across_versions(
    bench: Workbench, before: Side, after: Side, sites: Sequence[SiteRef]
) -> _Trial:
    """Compare the rewrite on one runtime, and the two runtimes on one version of the code."""
    old_on_new = Side("the original on the new interpreter", before.tree, after.python)
    new_on_old = Side("the new version on the old interpreter", after.tree, before.python)
    upgrade = _try(bench, before, old_on_new, [replace(site, migrated=False) for site in sites])
    if upgrade.second is None:
        failed = _all_failed(Outcome.ORIGINAL_FAILS, before, upgrade.first, sites)
        return replace(upgrade, verification=failed)
    if not upgrade.failure:
        rewrite = _try(bench, old_on_new, after, sites)
    else:
        rewrite = _try(bench, before, new_on_old, sites)
        if rewrite.failure:
            trial = _try(bench, before, after, sites)
            note = (
                "Neither version runs on the other's interpreter, so a difference may come from "
                "the rewrite or from the TensorFlow upgrade.\n"
                f"  {old_on_new.name}: {upgrade.failure}\n  {new_on_old.name}: {rewrite.failure}"
            )
            return replace(trial, verification=_noting(trial.verification, note))
        upgrade = _try(bench, new_on_old, after, [])
        if upgrade.second is not None and upgrade.second.failure:
            failed = _all_failed(Outcome.NEW_FAILS, after, upgrade.second, sites)
            return replace(upgrade, verification=failed)
    crossing = (*upgrade.verification.verdicts, *upgrade.verification.weight_gradients)
    target = upgrade.second.runtime if upgrade.second else ""
    verification = _noting(
        replace(rewrite.verification, upgrade=crossing),
        *(note for note in upgrade.verification.notes if note not in rewrite.verification.notes),
        f"The rewrite was compared on {rewrite.first.runtime}, and the upgrade from "
        f"{upgrade.first.runtime} to {target or 'the new interpreter'}.",
    )
    return replace(rewrite, verification=verification)
