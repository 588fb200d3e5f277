"""Finding things on the dashboard, and giving it sessions to show."""

import re
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.signals import ar, henon

LINEAR_THEN_CHAOTIC = np.concatenate([ar(3000), henon(2000)])
FREEZING = np.concatenate([ar(600), np.full(150, 0.25)])
NOON = 1_700_049_600  # 15 November 2023, in UTC like the tests' browser
QUICK = {"model": {"kind": "linear"}}
AXE = Path(__file__).parents[2] / "clients/javascript/node_modules/axe-core/axe.min.js"


def part(page, name):
    return page.locator(f"[data-part={name}]")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def region(page, title):
    return page.get_by_role("region", name=title, exact=True)


def tile(page, title):
    """The headline figure of a tile."""
    return region(page, title).locator(".figure")


def expect_drawn(page, *charts):
    for chart in charts:
        part(page, chart).first.scroll_into_view_if_needed()
        expect(part(page, chart).first).not_to_have_class(re.compile("empty"))
        expect(part(page, chart).first.locator("canvas")).to_be_visible()


def expect_accessible(page):
    """No finding of axe, and no sideways scrolling."""
    if not AXE.exists():
        pytest.skip("axe is not installed: run `npm install` in clients/javascript")
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE.read_text())
    page.evaluate("document.getAnimations().forEach(colour => colour.cancel())")
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    faults = [(node["html"], node["failureSummary"]) for rule in found for node in rule["nodes"]]
    assert not faults, faults
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def path(session, rest=""):
    return f"/v1/sessions/{quote(session, safe='')}{rest}"


def feed(server, session, values, times=None, **setup):
    """Send rows to a session, which is created if it is new. It never counts as silent."""
    setup = {"id": session, "expires": "1h", "monitor": {"window": 500}, **setup}
    server.http.post("/v1/sessions", json=setup)
    frame = {"values": np.array(values).tolist()}
    if times is not None:
        frame["times"] = np.array(times).tolist()
    server.http.post(path(session, "/samples"), json=frame).raise_for_status()


def alarms_of(server, **query):
    return server.http.get("/v1/alarms", params=query).json()["alarms"]


def table(**columns):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    return "\n".join([",".join(columns), *rows])


def drop(page, **texts):
    make = """texts => {
        const transfer = new DataTransfer();
        for (const name in texts) transfer.items.add(new File([texts[name]], `${name}.csv`));
        return transfer;
    }"""
    dragged = {"dataTransfer": page.evaluate_handle(make, texts)}
    page.dispatch_event("main", "dragover", dragged)
    expect(part(page, "drop")).to_be_visible()
    page.dispatch_event("main", "drop", dragged)
    expect(part(page, "drop")).to_be_hidden()


def open_session(page, server, session):
    page.goto(f"{server.url}/#/sessions?id={quote(session, safe='')}")
    expect(page.get_by_role("heading", name=session, level=1)).to_be_visible()


def follow(page, link):
    """Click a link to an alarm. Its page shares the names of some parts with the lists."""
    link.click()
    expect(region(page, "Handling")).to_be_visible()


def drag(page, start, stop):
    """Drag across the stack's plots, between two shares of their width."""
    plot = page.locator(".lanes .u-over").first
    plot.scroll_into_view_if_needed()
    box = plot.bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + stop * box["width"], box["y"] + 20, steps=3)
    page.mouse.up()


def point_at(page, *keys):
    """Press keys in the stack of channels, and return where its cursor is."""
    expect_drawn(page, "box")
    for key in keys:
        part(page, "stack").press(key)
    return part(page, "moment")
