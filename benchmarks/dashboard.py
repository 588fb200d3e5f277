"""How smoothly the dashboard follows fast sessions, and lists 10,000 slow ones."""

import asyncio
import threading
import time
from contextlib import closing, contextmanager

import numpy as np

from benchmarks.measuring import fresh_server
from benchmarks.publishing import publish
from benchmarks.signals import ar
from phasewatch.store import catalogue
from phasewatch.store.database import Database, store_url
from phasewatch.store.schemas import SessionOptions
from tests.dashboard.browser import chromium

SECONDS, FRAMES_A_SECOND, SESSIONS = 3, 50, 10_000
FED = 1000  # of those sessions have rows
FILLING = 4  # seconds until a live view is full
HEADINGS = [
    "View",
    "Drawn after",
    "Frames a second",
    "99% of frames within",
    "Page's share of a core",
]
FRAME_TIMES = """seconds => new Promise(done => {
    const times = [];
    const note = now => times.push(now) && now - times[0] < 1000 * seconds
        ? requestAnimationFrame(note) : done(times);
    requestAnimationFrame(note);
})"""
DRAWN = ".lanes .chart:not(.empty)"


@contextmanager
def streaming(server, id, channels, rate):
    names = [f"channel {number}" for number in range(channels)]
    server.http.post("/v1/sessions", json={"id": id, "channels": names, "rate": rate})
    rows = np.column_stack([ar(60 * rate, seed=seed) for seed in range(channels)])
    stop = threading.Event()

    def produce():
        with server.connect(f"{id}/stream") as socket:
            began = time.monotonic()
            for number, frame in enumerate(np.split(rows, 60 * FRAMES_A_SECOND)):
                if stop.wait(began + number / FRAMES_A_SECOND - time.monotonic()):
                    return
                socket.send(frame.tobytes())

    producer = threading.Thread(target=produce, daemon=True)
    producer.start()
    yield
    stop.set()
    producer.join()


def page_seconds(devtools):
    metrics = devtools.send("Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")


def measure(browser, view, url, drawn, settling=0.5):
    with browser.new_page(viewport={"width": 1440, "height": 900}) as page:
        began = time.perf_counter()
        page.goto(url)
        page.locator(drawn).first.wait_for(state="attached")
        waited = time.perf_counter() - began
        devtools = page.context.new_cdp_session(page)
        devtools.send("Performance.enable", {"timeDomain": "threadTicks"})
        time.sleep(settling)
        before = page_seconds(devtools)
        gaps = np.diff(page.evaluate(FRAME_TIMES, SECONDS))
        share = (page_seconds(devtools) - before) / SECONDS
    rate, slow = 1000 / gaps.mean(), np.percentile(gaps, 99)
    return view, f"{waited:.1f} s", f"{rate:.0f}", f"{slow:.0f} ms", f"{share:.0%}"


def populate(server):
    """Sessions with rows come first in the list. The rest are empty, which is far quicker."""
    lines = (
        f"sensor,unit={unit} value={unit % 7 + second % 3} {1_700_000_000 + second}"
        for unit in range(FED)
        for second in range(10)
    )
    server.http.post("/api/v2/write?precision=s", content="\n".join(lines)).raise_for_status()
    spare = [
        SessionOptions(id=f"spare,unit={unit}", labels={"unit": str(unit)})
        for unit in range(FED, SESSIONS)
    ]
    with closing(Database(store_url(server.settings["store"]))) as store:
        asyncio.run(store.write(catalogue.create_all, spare, SESSIONS))


def rows(server, browser):
    for channels, rate in (1, 1000), (32, 250):
        id, view = f"fast-{channels}", f"A session of {channels} by {rate:,} samples a second"
        with streaming(server, id, channels, rate):
            yield measure(browser, view, f"{server.url}/#/sessions?id={id}", DRAWN, FILLING)
    yield measure(browser, f"The overview of {SESSIONS:,} sessions", server.url, ".sessions li")
    address = f"{server.url}/#/?text=unit%3D999"
    yield measure(browser, "A search among them", address, ".sessions li")


def main():
    with fresh_server() as server:
        populate(server)
        with chromium() as browser:
            publish("dashboard", HEADINGS, rows(server, browser))


if __name__ == "__main__":
    main()
