"""Starts the JavaScript client's own tests, and checks its types."""

import os
import re
import shutil
import subprocess

import pytest

from phasewatch import Predictor
from tests.clients.producers import HERE, require_node
from tests.dashboard.browser import CHROMIUM, chromium

PACKAGE = HERE.parents[1] / "clients" / "javascript"
CONSUMER = """
import { Client, type Predictions } from "phasewatch-client";
const stream = new Client().stream("pump", { onPredictions: (part: Predictions) => part.next });
export const next: number = await stream.update(1);
// @ts-expect-error
stream.send("text");
const plant = new Client().stream("plant", { channels: ["level", "flow"] });
export const flow: number = (await plant.update({ level: 1 }, { time: new Date() }))[1];
export const rows: Float64Array[] = (await plant.run([[1, 2]], { times: [0] })).next;
"""
IN_PAGE = """async ([name, token]) => {
  const { Client } = await import("/static/phasewatch.js");
  window.stream = new Client(location.origin, { token }).stream(name);
  window.refusal = (token) =>
    new Client(location.origin, { token }).stream(name).ready().catch((error) => error.code);
}"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("flags", [[], ["--experimental-websocket"]], ids=["plain", "native"])
def test_surface(guarded, flags):
    require_node()
    variables = {"SERVER_URL": guarded.url, "SERVER_TOKEN": guarded.settings["token"]}
    run("node", *flags, HERE / "surface.test.mjs", env=os.environ | variables)


def test_the_manuals_example_runs(server):
    require_node()
    manual = (HERE.parents[1] / "docs" / "javascript.md").read_text()
    (example,) = re.findall(r"```js\n(.*?)```", manual, re.DOTALL)
    script = example.replace("127.0.0.1:8000", server.address)
    run("node", "--input-type=module", input=script, cwd=PACKAGE)


def test_links_against_a_scripted_server():
    require_node()
    run("node", HERE / "links.test.mjs")


def test_a_browser_resumes_and_tells_a_wrong_token_from_a_dead_server(guarded, name):
    if not CHROMIUM:
        pytest.skip("Chromium is not installed")
    with chromium() as browser:
        page = browser.new_page()
        page.goto(f"{guarded.url}/healthz")
        page.evaluate(IN_PAGE, [name, guarded.settings["token"]])
        assert page.evaluate("refusal('wrong')") == "unauthorized"
        first = page.evaluate("stream.update(1)")
        guarded.kill()
        assert page.evaluate("refusal('wrong')") == "unreachable"
        page.evaluate("stream.send(2)")
        guarded.start()
        last = page.evaluate("stream.update(4)")
    assert [first, last] == list(Predictor("auto").run([1, 2, 4]).next[::2])


def test_the_declarations_are_current_and_serve_typescript(tmp_path):
    tsc = shutil.which("tsc") or shutil.which("tsc", path=PACKAGE / "node_modules" / ".bin")
    if not tsc:
        pytest.skip("TypeScript is not installed: run `npm install` in clients/javascript")
    run(tsc, "--project", PACKAGE, "--outDir", tmp_path)
    fresh, kept = (folder / "phasewatch.d.ts" for folder in (tmp_path, PACKAGE))
    assert fresh.read_text() == kept.read_text(), "run `npm run types` in clients/javascript"

    (tmp_path / "node_modules").mkdir()
    (tmp_path / "node_modules" / "phasewatch-client").symlink_to(PACKAGE)
    (tmp_path / "consumer.mts").write_text(CONSUMER)
    run(tsc, "--strict", "--noEmit", "--module", "nodenext", "consumer.mts", cwd=tmp_path)
