"""The Firefox on PATH, driven through WebDriver BiDi, which needs no driver of its own."""

import json
import shutil
import subprocess
from contextlib import contextmanager

from websockets.sync.client import connect

from tests.server import free_port
from tests.streaming import wait_for

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
# Under automation Firefox turns off most of its own traffic. These turn off the rest.
QUIET = {
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.update.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "fission.autostart": False,
}


class Tab:
    def __init__(self, socket):
        self._socket = socket
        self.errors = []
        self.call("session.new", capabilities={})
        self.call("session.subscribe", events=["log.entryAdded"])
        self.context = self.call("browsingContext.getTree")["contexts"][0]["context"]

    def call(self, method, **params):
        self._socket.send(json.dumps({"id": 1, "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(120)))["type"] == "event":
            if message["params"]["level"] == "error":
                self.errors.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]

    def goto(self, url):
        self.call("browsingContext.navigate", context=self.context, url=url, wait="complete")

    def evaluate(self, expression):
        target = {"context": self.context}
        done = self.call("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert done["type"] == "success", done
        return done["result"].get("value")

    def wait_for(self, selector, text=""):
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        test = f"{found}.some(it => it.textContent.includes({json.dumps(text)}))"
        wait_for(lambda: self.evaluate(test))


@contextmanager
def firefox(folder):
    port, log = free_port(), folder / "firefox.log"
    settings = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in QUIET.items())
    (folder / "user.js").write_text("".join(settings))
    command = [FIREFOX, "--headless", "--profile", folder, f"--remote-debugging-port={port}"]
    with log.open("w") as output:
        process = subprocess.Popen([*command, "about:blank"], stdout=output, stderr=output)
    try:
        wait_for(lambda: "BiDi listening" in log.read_text())
        with connect(f"ws://127.0.0.1:{port}/session", max_size=None, proxy=None) as socket:
            yield Tab(socket)
    finally:
        process.terminate()
        process.wait(60)
