"""The sentences that several formats share."""

import shlex
from collections import Counter
from collections.abc import Iterator

from migrate.report.console import count, taken
from migrate.report.records import FAILURES, ApiChange, Report, Run, Site, Verdict

UPGRADE_SCRIPT = (
    "retape and `tf_upgrade_v2` work in either order. `tf_upgrade_v2` renames TF1 symbols to"
    " `tf.compat.v1`, and leaves every gradient call and everything in this list in place. retape"
    " reads both spellings, and its tapes need no renaming. Run retape first if the program only"
    " runs on TensorFlow 1.15, so that `retape verify` has an original to run."
)
NO_GRAPH_CODE = (
    "No placeholder, Session, collection, v1 layer, v1 optimizer or tf.contrib was found."
)
API_CHANGE = (
    "To pass a tape, a caller must open a persistent one, watch the sources and build the forward"
    " pass in its block. The callers in this project are changed with the function."
)
SWITCHES = (
    "Under TF1's defaults a tape raises on ref variables and loses paths through v1 loops. These"
    " lines turn on TensorFlow 2's behaviour for the whole process."
)
PROVED_FOR_SOME = (
    "The gradients matched for the callers that the command exercised. For other callers, these"
    " points still stand."
)
ORDER = (
    "Calls that others wait for come first, then those that retape can finish after a small edit,"
    " then the largest groups."
)


def title(report: Report) -> str:
    what = {"migrate": "Migration", "verify": "Verification", "check": "Tape check"}
    return f"{what[report.command]} of {report.project}"


def noun(report: Report) -> str:
    return "finding" if report.command == "check" else "call"


def summary(report: Report) -> list[str]:
    """What was changed, what was proved and what is left."""
    sentences = [_changed(report)]
    applied = [site for site in report.sites if site.applied]
    if report.run:
        sentences += _proved(report, report.run)
    elif applied and report.command != "check":
        sentences.append("No run has checked the gradients.")
    if unproved := sum(site.outcome == "needs proof" and not is_proved(site) for site in applied):
        verb = taken(report.written).capitalize()
        sentences.append(f"{verb} on an unproved assumption: {count(unproved, 'rewrite')}.")
    if left := len(report.sites) - len(applied):
        sentences.append(f"Left as before: {count(left, noun(report))}.")
    if report.unreadable:
        sentences.append(f"{count(len(report.unreadable), 'file')} could not be read.")
    return sentences


def _changed(report: Report) -> str:
    if not report.sites:
        return "Nothing was found." if report.command == "check" else "No legacy call was found."
    files = count(len({hunk.path for hunk in report.hunks if hunk.applied}), "file")
    applied = count(sum(site.applied for site in report.sites), noun(report))
    if "ported" in report.totals:
        return f"The new version ports {applied}."
    if not any(site.applied for site in report.sites):
        return "No file was changed."
    if report.written:
        return f"{'Fixed' if report.command == 'check' else 'Rewrote'} {applied} in {files}."
    return f"The migration rewrites {applied} in {files}; nothing has been written yet."


def _proved(report: Report, run: Run) -> Iterator[str]:
    tried = [site.verdict for site in report.sites if site.verdict]
    doubts = Counter(result(verdict) for verdict in tried if not verdict.proved)
    tally = "; ".join(f"{what}: {number:,}" for what, number in doubts.items())
    proved = f"{sum(verdict.proved for verdict in tried):,} of {count(len(tried), 'call')}"
    yield f"A run proved {proved}" + (f" ({tally})." if tally else ".")
    if failed := sum(verdict.result in FAILURES for verdict in run.weight_gradients):
        yield f"{count(failed, 'weight gradient')} did not match."
    if failed := sum(verdict.result in FAILURES for verdict in run.upgrade):
        yield f"The TensorFlow upgrade changes or breaks {count(failed, 'gradient')}."


def is_proved(site: Site) -> bool:
    return bool(site.verdict and site.verdict.proved)


def has_failed(site: Site) -> bool:
    return bool(site.verdict and site.verdict.result in FAILURES)


def is_open(site: Site) -> bool:
    """Whether something is still to be done about it."""
    wants_proof = site.verdict is not None or site.outcome == "needs proof"
    return not site.applied or (wants_proof and not is_proved(site))


def status(site: Site, report: Report) -> str:
    if site.outcome == "needs proof" and site.applied:
        return f"{taken(report.written)}, {_standing(site)}"
    return f"{site.outcome}, {_standing(site)}" if site.applied and is_open(site) else site.outcome


def _standing(site: Site) -> str:
    return "proved" if is_proved(site) else "fails" if has_failed(site) else "unproved"


def reason_kind(site: Site, report: Report) -> str:
    if report.command == "check" or site.outcome == "not ported":
        return "Finding"
    if site.outcome != "manual":
        return "For callers that did not run" if is_proved(site) else "Assumption"
    return "Obstacle"


def result(verdict: Verdict) -> str:
    is_doubted = verdict.result == "match" and not verdict.proved
    return "match, not proved" if is_doubted else verdict.result


def facts(verdict: Verdict) -> str:
    found = [count(verdict.evaluations, "evaluation") if verdict.evaluations else ""]
    if verdict.error is not None and verdict.tolerance is not None:
        found.append(f"error {verdict.error:.2g}, tolerance {verdict.tolerance:.2g}")
    found.append(verdict.device and f"on {verdict.device}")
    found.append(" against ".join(dict.fromkeys(filter(None, _runtimes(verdict)))))
    found += [verdict.detail, verdict.cause and f"likely cause: {verdict.cause}"]
    return "; ".join(filter(None, found))


def _runtimes(verdict: Verdict) -> tuple[str, str]:
    return verdict.old_runtime, verdict.new_runtime


def _smaller_fix(function: str) -> str:
    return (
        f"The smaller fix: put `@tf.function` on `{function}` and leave the call as it is. The"
        " function holds the whole forward pass, and `tf.gradients` works inside one. Its arguments"
        " then count as independent inputs, so compare with `retape verify OLD NEW`."
    )


def hint(site: Site, report: Report) -> str:
    """What to do about a call, where its reasons do not say it all."""
    if site.wrap_in_tf_function:
        return _smaller_fix(site.wrap_in_tf_function)
    # That command would also apply any rewrite that a run refuted.
    is_safe = not (report.run and report.run.failed)
    if site.outcome == "needs proof" and not site.reasons and is_safe:
        return (
            "The analysis shows this rewrite to be right, but the run did not prove it."
            " `retape migrate --write` without a command applies it."
        )
    return ""


def command(run: Run) -> str:
    return shlex.join(run.command)


def api_change(change: ApiChange) -> str:
    verb = "gains" if change.applied else "would gain"
    need = "an optional" if change.optional else "a required"
    reach = "It may have callers outside the project." if change.public else "It is internal."
    return f"`{change.function}` {verb} {need} parameter `{change.parameter}`. {reach}"
