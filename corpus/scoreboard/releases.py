"""Download the pinned releases with pip, and unpack them.

python -m corpus.scoreboard.releases FOLDER [NAME...]
"""

import argparse
import csv
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

CORPUS = Path(__file__).parents[1]
CACHE = CORPUS / ".downloads"


class CorpusError(Exception):
    """The scoreboard could not do its job."""


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    file: str
    sha256: str
    arguments: tuple[str, ...] = ()
    """Those with which Python runs tests that the release ships, if they need only TensorFlow."""


def pinned() -> dict[str, Release]:
    with (CORPUS / "releases.tsv").open(encoding="utf-8", newline="") as file:
        return {
            row["name"]: Release(
                row["name"],
                row["version"],
                row["file"],
                row["sha256"],
                tuple(shlex.split(row["arguments"])),
            )
            for row in csv.DictReader(file, delimiter="\t", restval="")
        }


def unpack(release: Release, folder: Path, cache: Path = CACHE) -> Path:
    """Into a new folder, which is returned, or the one inside it that holds everything."""
    archive = cache / release.file
    if not archive.exists() or sha256(archive.read_bytes()).hexdigest() != release.sha256:
        _download(release, cache)
    folder.mkdir(parents=True)
    if archive.suffix == ".whl":
        shutil.unpack_archive(archive, folder, "zip")
        return folder
    shutil.unpack_archive(archive, folder, filter="data")
    return next(folder.iterdir())


def _download(release: Release, cache: Path) -> None:
    """pip checks the hash before it opens a file, and so before it runs a source's setup.py."""
    with tempfile.TemporaryDirectory() as scratch:
        pin = Path(scratch, "pin.txt")
        pin.write_text(f"{release.name}=={release.version} --hash=sha256:{release.sha256}\n")
        form = "--only-binary" if release.file.endswith(".whl") else "--no-binary"
        options = "--no-deps", "--ignore-requires-python", "--require-hashes", form, release.name
        done = subprocess.run(
            [sys.executable, "-m", "pip", "download", *options, "-r", pin, "--dest", scratch],
            capture_output=True,
            errors="replace",
        )
        if done.returncode:
            raise CorpusError(f"pip could not download {release.file}: {done.stderr.strip()}")
        cache.mkdir(exist_ok=True)
        shutil.move(Path(scratch, release.file), cache / release.file)


def main() -> int:
    releases = pinned()
    parser = argparse.ArgumentParser(description="Unpack each pinned release into FOLDER/NAME.")
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("names", nargs="*", metavar="NAME", help="default: all of them")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - releases.keys():
        parser.error(f"{min(unknown)} is not one of {', '.join(releases)}")
    try:
        for name in arguments.names or releases:
            print(unpack(releases[name], arguments.folder / name))
    except (CorpusError, OSError) as error:
        print(f"releases: {error}", file=sys.stderr)
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
