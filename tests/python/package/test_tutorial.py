"""docs/tutorial.md, followed from top to bottom, the README's result, and the manual's links."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

from program import ROOT
from servers import PATIENCE


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL)


def run(tael, commands):
    folders = [tael.path.parent, Path(sys.executable).parent, os.environ["PATH"]]
    done = subprocess.run(
        ["bash", "-e", "-o", "pipefail", "-c", commands],
        env=os.environ | {"PATH": ":".join(map(str, folders)), "no_proxy": "*"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, commands + done.stdout
    return done.stdout


def assert_shows(printed, shown):
    """A page may break lines where it likes, and leave things out with three dots."""
    parts = [re.escape("".join(part.split())) for part in shown.split("...")]
    assert shown.strip() and re.fullmatch(".*".join(parts), "".join(printed.split())), printed


def test_the_tutorial(tael, serve, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    server, printed, checked = None, "", 0
    for language, text in blocks_of(ROOT / "docs/tutorial.md"):
        if language in ("python", "yaml"):
            Path(text.splitlines()[0].removeprefix("# ")).write_text(text)
        elif language == "output":
            assert_shows(printed, text)
            checked += 1
        elif text.startswith("tael serve"):
            server = serve(*shlex.split(text)[2:])
        elif language == "sh":
            for usual, protocol in [("8000", "http"), ("8002", "metrics")] if server else []:
                text = text.replace(f"localhost:{usual}", f"localhost:{server.ports[protocol]}")
            printed = run(tael, text)
    assert checked >= 8 and Path("report.html").exists()


def test_the_result_in_the_readme_is_the_demos(tael):
    (shown,) = (text for language, text in blocks_of(ROOT / "README.md") if language == "output")
    assert_shows(run(tael, f"python {ROOT}/examples/credit/demo.py {tael.path}"), f"...{shown}...")


def test_every_page_is_in_the_index_and_every_link_leads_somewhere():
    def headings(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}

    def links(page):
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
            path, _, heading = link.partition("#")
            yield link, (page.parent / path).resolve() if path else page, heading

    manual = set(ROOT.glob("docs/**/*.md"))
    broken = [
        f"{page.relative_to(ROOT)}: {link}"
        for page in [*manual, *ROOT.glob("*.md"), *ROOT.glob("examples/*/README.md")]
        for link, target, heading in links(page)
        if not target.exists() or (heading and heading not in headings(target))
    ]
    assert broken == []
    index = ROOT / "docs/README.md"
    assert manual - {target for _, target, _ in links(index)} == {index}
