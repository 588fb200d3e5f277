"""Handling alarms, and finding past ones."""

import csv
import time

import numpy as np
from playwright.sync_api import expect

from benchmarks.signals import ar
from tests.dashboard.screen import (
    FREEZING,
    QUICK,
    alarms_of,
    button,
    expect_accessible,
    feed,
    follow,
    part,
    region,
)


def test_a_double_click_acknowledges_one_alarm_and_the_unseen_come_first(page, server):
    for number in range(10):
        feed(server, f"page-many-{number}", FREEZING, labels={"page": "many"}, **QUICK)
    page.goto(f"{server.url}/#/?label=page%3Dmany")
    page.get_by_label("Your name").fill("<b>Kim")
    listed = part(page, "alarms")
    expect(button(listed, "Acknowledge")).to_have_count(8)
    expect(page.get_by_role("link", name="Show all 10")).to_be_visible()

    button(listed, "Acknowledge").first.click()
    expect(region(page, "Handled")).to_contain_text("<b>Kim")
    expect(button(listed, "Acknowledge")).to_have_count(8)
    page.mouse.down(click_count=2)  # on the alarm that has moved under the pointer
    page.mouse.up(click_count=2)
    (taken,) = alarms_of(server, label="page=many", acknowledged=True)
    assert taken["acknowledgement"]["by"] == "<b>Kim"
    button(page, "Undo").click()
    expect(part(page, "handledCount")).to_have_text("0")
    assert not alarms_of(server, label="page=many", acknowledged=True)


def test_last_nights_alarms_are_shown_and_any_is_found_again(page, server):
    spiked, now = ar(900), time.time()
    spiked[800] = 40
    for name, channel, hours in ("night", "flow", 10), ("old", "level", 100):
        times, setup = now - 3600 * hours + np.arange(900), {"labels": {"page": "past"}, **QUICK}
        feed(server, f"page-{name}", spiked[:, None], times, channels=[channel], **setup)
    page.goto(f"{server.url}/#/?label=page%3Dpast")
    missed = part(page, "missed").get_by_role("link")
    expect(missed).to_have_text(["page-night · Anomaly"])
    page.get_by_label("Period").select_option("The last week")
    page.reload()
    expect(missed).to_have_count(2)
    expect(part(page, "worst").locator("li")).to_contain_text(["1 alarm", "1 alarm"])

    page.get_by_role("link", name="Ended, never acknowledged").click()
    found = page.get_by_role("region", name="Alarms", exact=True).locator("li a")
    expect(found).to_have_count(2)
    page.get_by_label("Words").fill("level anomaly")
    expect(found).to_have_text(["page-old · Anomaly"])
    expect_accessible(page)
    with page.expect_download() as started:
        button(page, "Download as CSV").click()
    rows = csv.DictReader(started.value.path().read_text("utf-8-sig").splitlines())
    assert [row["session"] for row in rows] == ["page-old"]

    follow(page, found)
    page.go_back()
    expect(page.get_by_label("Words")).to_have_value("level anomaly")
    page.get_by_label("Words").fill("")
    page.get_by_label("Until").fill(time.strftime("%Y-%m-%dT%H:%M", time.gmtime(now - 86_400)))
    page.get_by_label("Channel", exact=True).fill("flow")
    expect(page.get_by_text("No alarm passes this filter")).to_be_visible()
