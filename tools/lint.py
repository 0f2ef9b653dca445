"""Runs the formatters and linters: python tools/lint.py [--fix] [FILE ...].

clang-tidy is slow, so it skips a file whose text, headers, flags and checks have already passed.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from layers import misplaced_includes

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tael" / "tidy"
TIDY = ["clang-tidy-19", "--quiet", "-p", str(BUILD), "--extra-arg=-w"]


def project_files() -> list[Path]:
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(listing, cwd=ROOT, text=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def passes(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT).returncode == 0


@cache
def digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes().replace(bytes(ROOT), b"")).hexdigest()


def stamp_for(entry: dict[str, str]) -> Path:
    """A name for everything that clang-tidy's verdict on this compilation depends on."""
    words = shlex.split(entry["command"])
    del words[words.index("-o") : words.index("-o") + 2]
    rule = subprocess.check_output([*words, "-MM"], cwd=entry["directory"], text=True)
    sources = shlex.split(rule.replace("\\\n", " ").partition(":")[2])
    parts = [*TIDY, *words, digest(ROOT / ".clang-tidy")]
    parts += [digest(Path(entry["directory"], source)) for source in sources]
    return PASSED / hashlib.sha256("\0".join(parts).replace(str(ROOT), "").encode()).hexdigest()


def tidy_passes(entry: dict[str, str]) -> bool:
    stamp = stamp_for(entry)
    if stamp.exists():
        return True
    done = subprocess.run([*TIDY, entry["file"]], capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def sources_in(unit: Path) -> list[Path]:
    """The build compiles the files of a folder in groups, each a list of includes."""
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name) for name in re.findall(r'#include "(.*)"', unit.read_text())]


def all_tidy(files: list[Path]) -> bool:
    PASSED.mkdir(parents=True, exist_ok=True)
    compiled = json.loads((BUILD / "compile_commands.json").read_text())
    chosen = set(files)
    entries = {
        entry["file"]: entry
        for entry in compiled
        if chosen.intersection(sources_in(Path(entry["file"])))
    }
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return all(list(pool.map(tidy_passes, entries.values())))


def points_down(files: list[Path]) -> bool:
    messages = misplaced_includes(ROOT, files)
    for message in messages:
        print(message)
    return not messages


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--fix", action="store_true", help="reformat instead of complaining")
    parser.add_argument("files", nargs="*", type=Path, help="files or folders (default: all)")
    options = parser.parse_args()

    chosen = [path.resolve() for path in options.files] or [ROOT]
    files = [file for file in project_files() if any(map(file.is_relative_to, chosen))]
    native = [file for file in files if file.suffix in (".c", ".cc", ".h", ".cuh")]
    scripts = [file for file in files if file.suffix == ".js"]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]

    clang_format = ["clang-format-19", *(["-i"] if options.fix else ["--dry-run", "--Werror"])]
    ruff = [sys.executable, "-m", "ruff"]
    verdicts = {
        "clang-format": passes(clang_format, native + scripts),
        "ruff format": passes(
            [*ruff, "format", "-q", *([] if options.fix else ["--diff"])], python
        ),
        "ruff check": passes([*ruff, "check", "-q", *(["--fix"] if options.fix else [])], python),
        "mypy": passes([sys.executable, "-m", "mypy"], typed),
        "layers": points_down(native),
        "clang-tidy": all_tidy(native),
    }
    failed = [tool for tool, passed in verdicts.items() if not passed]
    print(f"lint failed: {', '.join(failed)}" if failed else "lint passed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
