"""The wheel holds all that the service needs away from the checkout."""

import subprocess
import sys
import tomllib
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[1]


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    (path,) = tmp_path.glob("*.whl")
    with ZipFile(path) as wheel:
        for file in (ROOT / "service/phasewatch").rglob("*"):
            if file.is_file() and "__pycache__" not in file.parts:
                assert (
                    wheel.read(file.relative_to(ROOT / "service").as_posix()) == file.read_bytes()
                )


def test_the_image_is_built_from_all_that_the_wheel_holds():
    lines = (ROOT / ".dockerignore").read_text().splitlines()
    sent = [ROOT.resolve() / line[1:] for line in lines if line.startswith("!")]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    for package in project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        for file in (ROOT / package).rglob("*"):
            assert any(map(file.resolve().is_relative_to, sent)), file
