import re

import numpy as np
from playwright.sync_api import expect

from benchmarks.signals import ar
from tests.dashboard.screen import (
    FREEZING,
    NOON,
    button,
    expect_accessible,
    expect_drawn,
    feed,
    follow,
    part,
    path,
    tile,
)


def test_an_alarm_stands_out_live_and_is_muted_and_acknowledged_there(page, server):
    labels = {"page": "alarmed", "area": "<b>north</b>"}
    feed(server, "page-calm", ar(200), labels={"page": "alarmed"})
    page.goto(f"{server.url}/#/?label=page%3Dalarmed")
    expect(page.get_by_text("No open alarms under this filter")).to_be_visible()

    rows, times = np.column_stack([FREEZING, ar(750, seed=2)]), NOON + np.arange(750)
    feed(server, "page-frozen", rows, times, labels=labels, channels=["level", "flow"])
    alarm = part(page, "alarms").locator("li")
    expect(alarm).to_contain_text([re.compile(r"page-frozen · Stuck.*level.*12:10:0[01]", re.S)])
    expect(page).to_have_title(re.compile(r"^\(\d+\) phasewatch"))
    sessions = part(page, "sessions")
    expect(sessions.get_by_role("link")).to_have_text(["page-calm", "page-frozen"])
    expect(sessions.locator("path").first).to_have_attribute("d", re.compile("L"))
    expect_accessible(page)

    page.get_by_label("Sessions shown").select_option("Need attention")
    expect(sessions.get_by_role("link")).to_have_text(["page-frozen"])
    button(page, "Mute").press("Enter")
    page.get_by_label("What").select_option("Every session with area=<b>north</b>")
    button(page.get_by_role("dialog"), "Mute").click()
    expect(alarm).to_contain_text("muted")
    expect(page.get_by_text("No session passes this filter")).to_be_visible()
    button(part(page, "mutes").locator("li", has_text="<b>north</b>"), "Unmute").click()
    expect(alarm).not_to_contain_text("muted")
    button(page, "Acknowledge").press("Enter")
    expect(alarm).to_contain_text("acknowledged")
    expect(button(page, "Unacknowledge")).to_be_focused()

    (stored,) = server.http.get("/v1/alarms?session=page-frozen").json()["alarms"]
    follow(page, alarm.get_by_role("link"))
    expect(page).to_have_url(f"{server.url}/#/alarms/{stored['id']}")
    page.reload()
    expect(part(page, "summary")).to_have_text(stored["summary"])
    expect(tile(page, "Ended")).to_have_text("Not yet")
    expect_drawn(page, "box")
    expect(page.locator(".lanes b:visible")).to_have_text(["level"])
    page.get_by_label("Also show").check()
    expect(page.locator(".lanes b:visible")).to_have_text(["level", "flow"])
    server.http.delete(path("page-frozen"))
    expect(page.get_by_role("heading", name="No such alarm")).to_be_visible()


def test_sessions_are_searched_filtered_and_paged_by_keyboard(page, server):
    ids = [f"paged:{number:02}" for number in range(51)]
    for id in ids:
        labels = {"page": "paged", "line": id[-1]}
        server.http.post("/v1/sessions", json={"id": id, "labels": labels, "monitor": None})
    page.set_viewport_size({"width": 340, "height": 700})
    page.goto(server.url)
    search, names = page.get_by_role("searchbox"), part(page, "sessions").get_by_role("link")
    search.fill("page=paged")
    search.press("Enter")
    expect(button(page, "Remove the filter page=paged")).to_be_visible()
    expect(names).to_have_text(ids[:50])
    assert page.evaluate("document.documentElement.scrollWidth") == 340

    button(page, "Next").press("Enter")
    expect(names).to_have_text(ids[50:])
    expect(button(page, "Next")).to_be_focused()
    page.reload()
    expect(names).to_have_text(ids[50:])
    server.http.delete(path(ids[50]))
    expect(names).to_have_text(ids[:50])

    button(page, "line=7").first.click()
    search.fill("ED:1")
    expect(names).to_have_text(["paged:17"])
    page.reload()
    names.press("Enter")
    page.get_by_role("link", name="Next session").press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("paged:18")
