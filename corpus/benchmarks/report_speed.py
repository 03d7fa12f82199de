"""Time `retape migrate` with each report format and without, and the page in Chromium.

python corpus/benchmarks/report_speed.py [FOLDER...]
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

SUFFIXES = ("html", "md", "json", "sarif")
FILTER = "filters.elements.search.value = '1'; filters.dispatchEvent(new Event('input'))"
HEADER = "import tensorflow as tf\nfrom tensorflow.python.framework import function\n"
# No two lines are the same, so that nothing is saved by a cache. One call in five is manual.
FUNCTION = """

def build_{n}():
    x = tf.constant([{n}.0, 2.0], name="x{n}")
    y = {op}(x) * {n}
    return tf.gradients(y, x)[0] + {n}
"""


def generate(folder: Path, sites: int, files: int) -> Path:
    folder.mkdir()
    for file in range(files):
        functions = (
            FUNCTION.format(n=n, op="tf.sin" if n % 5 else "function.Defun(tf.float32)(abs)")
            for n in range(file * sites // files, (file + 1) * sites // files)
        )
        (folder / f"model_{file}.py").write_text(HEADER + "".join(functions))
    return folder


def cpu_seconds(*words: str | Path) -> float:
    start = os.times()
    subprocess.run([sys.executable, "-m", "migrate", "migrate", *words], capture_output=True)
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def in_chromium(report: Path) -> str:
    """Seconds that the page's main thread is busy."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        actions = {
            "load": lambda: page.goto(report.as_uri()),
            "filter": lambda: page.evaluate(FILTER),
            "open all shown": lambda: page.evaluate("expand.click()"),
        }
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        found, before = [], 0.0
        for name, act in actions.items():
            act()
            page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done, 100)))")
            metrics = session.send("Performance.getMetrics")["metrics"]
            busy = next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")
            found.append(f"{name} {busy - before:.2f} s")
            before = busy
    return ", ".join(found)


def measure(project: Path, scratch: Path) -> None:
    plain = cpu_seconds(project)
    print(f"{project.name}: {plain:.2f} CPU s without a report")
    for suffix in SUFFIXES:
        report = scratch / f"report.{suffix}"
        ratio = cpu_seconds(project, "--report", report) / plain
        print(f"  {suffix}: {ratio:.2f}x, {report.stat().st_size / 1000:,.0f} kB")
    if shutil.which("chromium"):
        print(f"  in Chromium: {in_chromium(scratch / 'report.html')}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        for sites, files in ((500, 50), (5000, 500)) if not sys.argv[1:] else ():
            measure(generate(scratch / f"{sites} sites in {files} files", sites, files), scratch)
        for folder in sys.argv[1:]:
            measure(Path(folder), scratch)


if __name__ == "__main__":
    main()
