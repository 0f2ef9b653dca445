"""Each package does the main job from outside the checkout. The programs are the manual's own."""

import contextlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from program import ROOT

from tael import __version__, load

BUILD = ROOT / "build"
CREDIT = ROOT / "examples/credit"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def first_block(page, language):
    return re.search(
        f"```{language}\n(.*?)```", (ROOT / "docs/reference" / page).read_text(), re.DOTALL
    )[1]


@pytest.fixture
def outside(tmp_path):
    shutil.copy(CREDIT / "model.json", tmp_path)
    return tmp_path


def check_modules(program, outside, score_of_ones):
    """Each module is found, with its libraries, where the package put it."""
    import pandas
    import pyarrow

    ones = pandas.DataFrame(1, [0], load(CREDIT / "model.json").columns).assign(name="Þór")
    ones.to_parquet(outside / "ones.parquet")
    ones.to_excel(outside / "ones.xlsx")
    (outside / "ones.zst").write_bytes(pyarrow.compress(ones.to_csv().encode("cp1252"), "zstd"))
    for name in ("ones.parquet", "ones.xlsx", "ones.zst"):
        scores = run(program, "score", "model.json", name, cwd=outside).split()
        assert f"{float(scores[1]):g}" == score_of_ones


@pytest.fixture(scope="module")
def score_of_ones():
    model = load(CREDIT / "model.json")
    return f"{model.predict(np.ones(len(model.columns)))[0]:g}"


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Moved after it is installed, so that no path of the installation can matter."""
    folder = tmp_path_factory.mktemp("installed")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "second")


def test_the_cmake_package(prefix, outside, score_of_ones):
    (outside / "score.cc").write_text(first_block("cpp-api.md", "cpp"))
    (outside / "CMakeLists.txt").write_text(first_block("cpp-api.md", "cmake"))
    run("cmake", "-B", "build", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=outside)
    run("cmake", "--build", "build", cwd=outside)
    assert run(outside / "build/score", cwd=outside).split() == [score_of_ones] * 2


def test_the_pkg_config_file(prefix, outside, score_of_ones):
    library = next(prefix.rglob("libtael.so")).parent
    env = os.environ | {"PKG_CONFIG_PATH": library / "pkgconfig", "LD_LIBRARY_PATH": library}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "tael", env=env))
    (outside / "score.c").write_text(first_block("c-api.md", "c"))
    run("cc", "-std=c99", "-pedantic-errors", "score.c", *flags, cwd=outside)
    assert run(outside / "a.out", cwd=outside, env=env).strip() == score_of_ones


def test_the_library_holds_no_server_and_exports_only_the_api():
    library = BUILD / "lib/libtael.so"
    needed = run("ldd", library)
    assert "libfmt" in needed and not re.search("grpc|nghttp2|sqlite|libssl|hiredis", needed)
    assert not re.search("tael::(server|service|serving|net|decision)::", run("nm", "-C", library))
    exported = run("nm", "-DC", "--defined-only", library)
    assert set(re.findall(r"tael::(\w+)::", exported)) == {
        "ExplainSession",
        "Model",
        "Session",
        "Stream",
    }
    declared = re.findall(r"(tael_\w+)\(", (ROOT / "include/tael/c_api.h").read_text())
    assert set(re.findall(r"\b(tael_\w+)", exported)) == set(declared)


def test_the_debian_package(outside, score_of_ones):
    from servers import Servers, json_request

    quickly = "CPACK_DEBIAN_COMPRESSION_TYPE=zstd"
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", outside, "-D", quickly)
    package = next(outside.glob(f"tael_{__version__}_*.deb"))
    assert "libprotobuf" in run("dpkg-deb", "--field", package, "Depends")
    root = outside / "root"
    root.mkdir()
    forces = "--force-depends,not-root,script-chrootless,bad-path"
    run("dpkg", f"--root={root}", f"--log={outside}/dpkg.log", forces, "--install", package)

    check_modules(root / "usr/bin/tael", outside, score_of_ones)
    assert f"{root}/usr/lib/tael/libarrow" in run("ldd", root / "usr/lib/tael/arrow.so")

    def rooted(text):
        return re.sub(r"=(/(usr|etc|srv)/)", rf"={root}\1", text)

    unit = outside / "tael.service"
    unit.write_text(rooted((root / "lib/systemd/system/tael.service").read_text()))
    checked = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True)
    assert checked.returncode == 0 and "tael" not in checked.stderr, checked.stderr
    settings = dict(re.findall(r"^(\w+)=(.*)$", unit.read_text(), re.MULTILINE))
    defaults = rooted(Path(settings["EnvironmentFile"]).read_text())
    words = run("sh", "-c", f"{defaults}\necho {settings['ExecStart']}")
    program, command, *arguments = words.replace("/var/lib/", f"{outside}/").split()
    assert command == "serve"

    shutil.copy(outside / "model.json", root / "srv/tael/risk.json")
    row = np.ones((1, len(load(CREDIT / "model.json").columns)), np.float32)
    shutil.copytree(CREDIT, root / "srv/tael/lending")
    assert settings["WorkingDirectory"] == f"/var/lib/{settings['StateDirectory']}"
    (outside / "tael").mkdir()
    with contextlib.chdir(outside / "tael"), Servers(program) as serve:
        server = serve(*arguments)
        reply = server.infer("risk", json_request(features=row))
        assert (
            server.post("/v1/decisions/credit", (CREDIT / "request.json").read_bytes()).status
            == 200
        )
    assert list(outside.glob("tael/*/state.db"))
    assert f"{reply.output()[0]:g}" == score_of_ones


def check_python_installation(requirement, outside, score_of_ones):
    run(sys.executable, "-m", "venv", outside / "venv")
    python = outside / "venv/bin/python"
    run(python, "-m", "pip", "install", "--no-compile", requirement, cwd=outside)
    (outside / "score.py").write_text(
        "import tael\n"
        "model = tael.load('model.json', threads=1)\n"
        "print(f'{model.predict([1] * len(model.columns))[0]:g}')\n"
    )
    assert run(python, "score.py", cwd=outside).strip() == score_of_ones
    run(
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--python-executable",
        python,
        "score.py",
        cwd=outside,
    )
    assert "XGBoost" in run(outside / "venv/bin/tael", "inspect", "model.json", cwd=outside)
    check_modules(outside / "venv/bin/tael", outside, score_of_ones)
    scoring = "import tael; print(tael.score('model.json', 'ones.parquet', 'scores.parquet').rows)"
    assert run(python, "-c", scoring, cwd=outside).strip() == "1"


PIPELINE_TO_SCORES = """
import numpy, pandas, tael
from sklearn import compose, impute, linear_model, pipeline, preprocessing
rows = pandas.read_csv("rows.csv")
texts = pipeline.make_pipeline(
    impute.SimpleImputer(strategy="most_frequent"), preprocessing.OneHotEncoder())
columns = compose.make_column_transformer((texts, ["home"]), (impute.SimpleImputer(), ["debt"]))
fitted = pipeline.make_pipeline(columns, linear_model.LogisticRegression()).fit(rows, rows.bad)
tael.load(fitted).save("pipeline.tael")
scores = tael.score("pipeline.tael", "rows.parquet").score
print(numpy.abs(scores - fitted.predict_proba(rows)[:, 1]).max(skipna=False))
"""


def check_a_pipeline_scores_parquet(outside):
    """With the libraries that fitted it, and still no pyarrow."""
    import pandas

    rows = {"home": ["own", None, "rent", "own"], "debt": [1, 2, None, 4], "bad": [0, 1, 1, 0]}
    pandas.DataFrame(rows).to_csv(outside / "rows.csv", index=False)
    pandas.DataFrame(rows).to_parquet(outside / "rows.parquet")
    python = outside / "venv/bin/python"
    libraries = [f"{name}=={version(name)}" for name in ("pandas", "scikit-learn")]
    run(python, "-m", "pip", "install", "--no-compile", *libraries)
    assert float(run(python, "-c", PIPELINE_TO_SCORES, cwd=outside)) < 1e-6


@pytest.mark.long
def test_the_wheel(outside, score_of_ones):
    run(ROOT / "tools/package.sh", sys.prefix, outside, cwd=ROOT)
    check_python_installation(next(outside.glob("tael-*manylinux*.whl")), outside, score_of_ones)
    module = next((outside / "venv").rglob("tael/_native*.so"))
    assert re.search(r"libprotobuf\S+ => \S+/tael\.libs/", run("ldd", module))
    check_a_pipeline_scores_parquet(outside)


@pytest.mark.long
def test_pip_compiles_from_a_git_url(outside, score_of_ones):
    check_python_installation(f"git+{ROOT.as_uri()}", outside, score_of_ones)
