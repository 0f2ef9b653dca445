"""Libraries and programs kept apart from the test environment, such as other XGBoosts."""

import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "tael/libraries"

# XGBoost 3.3 asks for Python 3.12, but its wheels run on 3.11 too.
ALONE = ["--no-deps", "--ignore-requires-python"]


@contextmanager
def _lock():
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(CACHE / ".lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def install(requirements, flags=()):
    """The folder that holds these "name==version". They are installed only once."""
    folder = CACHE / "+".join(requirements).replace("==", "-")
    with _lock():
        if not folder.is_dir():
            partial = CACHE / ".partial"
            shutil.rmtree(partial, ignore_errors=True)
            pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", *flags]
            subprocess.run([*pip, "--target", partial, *requirements], check=True)
            partial.rename(folder)
    return folder


def run_script(folders, script, *args):
    """Runs a script of the tests, with the libraries in these folders ahead of all others."""
    command = [sys.executable, Path(__file__).with_name(script), *args]
    path = os.pathsep.join(map(str, folders))
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": path})


def from_debian(package, program):
    """A program of the system's, or else unpacked here: installing it would start a server."""
    folder = CACHE / package
    search = os.pathsep.join([os.environ["PATH"], str(folder / "usr/bin")])
    with _lock():
        if not shutil.which(program, path=search):
            folder.mkdir(exist_ok=True)
            unpack = f"apt-get download -qq {package} && dpkg-deb -x *.deb . && rm *.deb"
            subprocess.run(unpack, shell=True, cwd=folder, check=True)
    return shutil.which(program, path=search)


def from_conda_forge(requirement, program):
    """A program that Debian lacks. None if neither it nor micromamba is at hand."""
    folder = CACHE / requirement.replace("=", "-")
    search = os.pathsep.join([os.environ["PATH"], str(folder / "bin")])
    with _lock():
        if not shutil.which(program, path=search) and shutil.which("micromamba"):
            create = ["micromamba", "create", "--quiet", "--yes", "-c", "conda-forge"]
            subprocess.run([*create, "-p", folder, requirement], check=True)
    return shutil.which(program, path=search)
