"""Sessions whose rows are not on the server's clock: older than times, or on one of their own."""

import lzma
import re
import time
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.signals import ar
from tests.dashboard.screen import (
    NOON,
    alarms_of,
    button,
    expect_drawn,
    feed,
    follow,
    open_session,
    part,
    point_at,
    region,
    tile,
)
from tests.server import Server
from tests.streaming import wait_for

FIRST_STORE = Path(__file__).parents[1] / "formats/first/store.db.xz"


@pytest.fixture(scope="module")
def upgraded(browser, tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("upgraded"), silence=0.5)
    server.database.write_bytes(lzma.decompress(FIRST_STORE.read_bytes()))
    with server:
        yield server


def test_a_session_of_the_first_release_is_shown_and_takes_times(page, upgraded):
    page.goto(upgraded.url)
    row = part(page, "sessions").locator("li", has_text="logged")
    expect(row).to_contain_text(re.compile(r"1,112 rows.*Nonlinear.*(ago|ahead|now)", re.S))
    expect(row.locator("path")).to_have_attribute("d", re.compile("L"))

    open_session(page, upgraded, "logged")
    expect_drawn(page, "box", "surprise", "timeline", "curve")
    expect(part(page, "events").get_by_role("button")).to_have_count(2)
    part(page, "events").get_by_role("button", disabled=False).click()
    expect(part(page, "subject")).to_contain_text("Sample 512 to")

    feed(upgraded, "logged", ar(200), time.time() + np.arange(200))
    expect(tile(page, "Rows")).to_have_text("1,312")
    page.reload()
    expect(part(page, "subject")).to_have_text("Sample 1,024 to sample 1,280")
    expect(part(page, "verdict")).to_have_text(re.compile(r"\w"))
    expect(point_at(page, "End", "ArrowLeft")).to_contain_text("Sample 1,31")


def test_a_silence_opens_on_the_rows_before_it_whatever_their_clock(page, upgraded):
    upgraded.http.post("/v1/sessions", json={"id": "quiet", "model": {"kind": "linear"}})
    feed(upgraded, "quiet", ar(300), NOON - 300 + np.arange(300))
    for row in range(30):  # no faster than their clock, so that they are no upload
        feed(upgraded, "quiet", [row % 3], [NOON + row / 50])
        time.sleep(0.02)
    page.goto(upgraded.url)
    follow(page, part(page, "alarms").get_by_role("link", name="quiet · Silent"))
    expect(part(page, "summary")).to_contain_text("No rows have arrived")
    expect(tile(page, "Ended")).to_have_text("Not yet")
    expect(region(page, "Began")).not_to_contain_text("2023")
    expect_drawn(page, "box")
    for ended in ("Accepted as normal", "Not yet"):  # the second press takes it back
        page.get_by_role("button", name="This was normal").click()
        expect(region(page, "Ended")).to_contain_text(ended)

    feed(upgraded, "quiet", ar(600), NOON + 1 + np.arange(600))
    expect(region(page, "Ended")).to_contain_text("It lasted")
    page.reload()
    expect_drawn(page, "box")
    plot = page.locator(".lanes .u-over")
    plot.hover(position={"x": 0.4 * plot.bounding_box()["width"], "y": 20})  # at the onset
    expect(part(page, "moment")).to_have_text(re.compile(r"15 Nov 2023, (11:59:[45]|12:00:[01])"))

    page.get_by_role("link", name="quiet", exact=True).click()
    expect(part(page, "alarms")).to_contain_text("Silent")
    expect_drawn(page, "box")


@pytest.mark.parametrize("rows", [600, 5000], ids=["held", "fetched"])
def test_a_late_row_and_those_from_before_a_clock_stepped_back_are_drawn(page, upgraded, rows):
    session, again = f"stepped-{rows}", rows - 250

    def write(value, seconds):
        lines = (f"{session} flow={value} {round(1000 * (NOON + at))}" for at in seconds)
        answer = upgraded.http.post("/api/v2/write?precision=ms", content="\n".join(lines))
        answer.raise_for_status()

    def readout_at(share, span, end):
        page.goto(f"{upgraded.url}/#/sessions?id={session}&span={span}&end={NOON + end}")
        page.reload()
        expect_drawn(page, "box")
        plot = page.locator(".lanes .u-over")
        plot.hover(position={"x": share * plot.bounding_box()["width"], "y": 20})
        return part(page, "readout")

    setup = {"channels": ["flow"], "model": {"kind": "linear"}, "monitor": None}
    feed(upgraded, session, np.full((rows - 1, 1), 5), NOON + np.arange(rows - 1), **setup)
    write(-55, [100.5])
    write(5, [rows - 1])
    write(77, range(again, again + 10))  # more at once would be an upload of corrections
    write(77, range(again + 10, again + 20))  # which, by going on, show that the clock went back
    write(77, range(again + 20, again + 200))
    wait_for(lambda: upgraded.http.get(f"/v1/sessions/{session}").json()["index"] == rows + 200)

    expect(readout_at(0.55, 10, 105)).to_have_text("-55")
    expect(readout_at(0.5, 100, again + 40)).to_have_text(re.compile(r"^5\b"))
    expect(readout_at(1 - 150 / (again + 190), again + 190, again + 190)).to_contain_text("77")


def test_sessions_that_fell_silent_together_are_one_line(page, upgraded):
    def fell_silent():
        return len(alarms_of(upgraded, label="line=east", state="open")) == 6

    for row in range(30):
        lines = (f"meter,line=east,n={number} kw={row % 3}" for number in range(6))
        upgraded.http.post("/api/v2/write", content="\n".join(lines)).raise_for_status()
        time.sleep(0.02)
    wait_for(fell_silent)
    page.goto(f"{upgraded.url}/#/?label=line%3Deast")
    line = part(page, "alarms")
    expect(line.get_by_role("link")).to_have_text(["6 sessions · Silent"])
    button(line, "Acknowledge").click()
    expect(button(line, "Unacknowledge")).to_be_visible()
    line.get_by_role("link").click()
    expect(button(line, "Unacknowledge")).to_have_count(6)
