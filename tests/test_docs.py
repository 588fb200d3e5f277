"""The examples in the manual run and print what it shows, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from tests import forking
from tests.server import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
ADDRESS = "127.0.0.1:8000"
BREAK = "--- next example ---"
LANGUAGES = {
    "python": (forking.PYTHON, f"print({BREAK!r})"),
    "sh run": (["bash", "-eo", "pipefail"], f"echo; echo '{BREAK}'"),
}
NUMBER = re.compile(r"(-?\d+\.\d+)")


def examples(page, language):
    """Each block of code, with the block of text that follows it directly."""
    block = r"((?:(?!^```).)*)^```\n"
    pattern = rf"^```{language}\n{block}(?:\n*```text\n{block})?"
    return re.findall(pattern, page.read_text(), re.MULTILINE | re.DOTALL)


def assert_alike(printed, shown):
    """Words must be equal. Decimals may differ a little, as processors round differently."""
    printed, shown = (NUMBER.split(" ".join(text.split())) for text in (printed, shown))
    assert printed[::2] == shown[::2], "".join(printed)
    expected = pytest.approx(list(map(float, shown[1::2])), rel=0.02, abs=0.02)
    assert list(map(float, printed[1::2])) == expected, "".join(printed)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A PATH that has this Python, and a `phasewatch` that starts as a fork."""
    command = tmp_path_factory.mktemp("bin") / "phasewatch"
    command.write_text(f'#!/bin/sh\nexec {shlex.join(forking.PHASEWATCH)} "$@"\n')
    command.chmod(0o755)
    return f"{command.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}"


@pytest.mark.parametrize(
    "page", [p for p in PAGES if any(examples(p, k) for k in LANGUAGES)], ids=lambda p: p.name
)
def test_the_examples_run_and_print_what_is_shown(page, path, tmp_path):
    found = {language: examples(page, language) for language in LANGUAGES}
    code = "".join(code for blocks in found.values() for code, _ in blocks)
    if "curl " in code and not shutil.which("curl"):
        pytest.skip("curl is not installed")
    with Server(tmp_path) if ADDRESS in code else nullcontext() as server:
        for language, (shell, mark) in LANGUAGES.items():
            if not found[language]:
                continue
            script = "".join(f"{code}{mark}\n" for code, _ in found[language])
            run = subprocess.run(
                [*shell, "-c", script.replace(ADDRESS, server.address) if server else script],
                cwd=tmp_path,
                env={**os.environ, "PATH": path, "MPLBACKEND": "agg"},
                capture_output=True,
                text=True,
            )
            assert run.returncode == 0, run.stderr
            assert '"type":"about:blank"' not in run.stdout, "curl was answered with a problem"
            outputs = run.stdout.split(BREAK)[:-1]
            for printed, (_, shown) in zip(outputs, found[language], strict=True):
                if shown:
                    assert_alike(printed, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_all_shown_output_belongs_to_an_example_that_is_run(page):
    checked = sum(bool(shown) for language in LANGUAGES for _, shown in examples(page, language))
    diagrams = page.name == "architecture.md"
    assert checked + diagrams == page.read_text().count("```text")


def test_other_output_than_is_shown_fails():
    assert_alike("gain  1.501\n", "gain 1.50")
    for printed in ("loss 1.50", "gain 1.80", "gain 1.50 2"):
        with pytest.raises(AssertionError):
            assert_alike(printed, "gain 1.50")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
