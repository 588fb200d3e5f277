"""The page that explains an alarm."""

import re

import numpy as np
from playwright.sync_api import expect

from benchmarks.signals import ar
from tests.dashboard.screen import (
    NOON,
    QUICK,
    alarms_of,
    button,
    expect_accessible,
    expect_drawn,
    feed,
    follow,
    open_session,
    part,
    path,
    point_at,
    region,
    tile,
)


def test_an_alarms_page_explains_it_and_takes_feedback_back(page, server):
    rows = np.column_stack([ar(1100, seed=seed) for seed in range(3)]) + np.array([4, 50, 76])
    rows[1000:, 2] -= 70
    rows[1003:, 0] += 40
    names = ["pressure", "room", "<i>flow"]
    feed(server, "page-why", rows, NOON + np.arange(1100), channels=names, **QUICK)
    server.http.post("/v1/mutes", json={"session": "page-why", "duration": "1h"})
    page.goto(f"{server.url}/#/alarms?session=page-why")
    follow(page, part(page, "alarms").get_by_role("link"))
    expect(page.locator(".lanes b:visible")).to_have_text(["<i>flow", "pressure"])
    first = page.locator(".contributions tbody tr").first.locator("th, td")
    expect(first).to_have_text(
        ["<i>flow", "First", re.compile(r"^7\d"), re.compile(r"^\d(\.|$)"), re.compile("%")]
    )
    expect_accessible(page)
    button(region(page, "Handling"), "Unmute").click()
    expect(part(page, "state")).to_have_text("Open")

    page.get_by_label("Comment").fill("New recipe")
    button(page, "This was normal").click()
    expect(part(page, "state")).to_contain_text("Accepted")
    expect(part(page, "labelled")).to_have_text(re.compile("Called normal.*New recipe"))
    button(page, "Undo").click()
    expect(part(page, "labelled")).to_be_hidden()
    expect(part(page, "state")).to_contain_text("Open")
    expect(button(page, "Acknowledge")).to_be_visible()
    button(page, "This was a fault").click()
    expect(button(page, "This was a fault")).to_have_attribute("aria-pressed", "true")
    button(page, "This was a fault").press("Enter")
    expect(part(page, "labelled")).to_be_hidden()


def test_an_odd_cycle_is_laid_over_a_normal_one_in_step_with_it(page, server):
    phase = np.arange(3000) % 40 / 40
    values = np.sin(2 * np.pi * phase) + 0.02 * ar(3000)
    values[2400:2440] = np.sin(4 * np.pi * phase[:40])
    feed(server, "page-shape", values, **QUICK)
    (alarm,) = alarms_of(server, session="page-shape")
    page.goto(f"{server.url}/#/alarms/{alarm['id']}")
    expect_drawn(page, "chart")
    expect(part(page, "place")).to_contain_text("from sample")
    place = int(re.sub(r"\D", "", part(page, "place").inner_text()))
    assert place < 2400 and (place - alarm["onset"] + 1) % 40 <= 2


def test_a_repeat_leads_to_the_alarm_before_it(page, server):
    values = ar(3000)
    values[[1500, 2700]] = 40
    feed(server, "page-again", values, **QUICK)
    page.goto(f"{server.url}/#/alarms/{alarms_of(server, session='page-again')[0]['id']}")
    expect(part(page, "repeats")).to_have_text("1 like it came before")
    part(page, "earlier").get_by_role("link").click()
    expect(tile(page, "Began")).to_have_text("Sample 1,500")
    expect(region(page, "Ended")).to_contain_text("It lasted 1 sample")


def test_a_gap_is_dated_from_when_a_row_was_due_to_the_first_after_it(page, server):
    times = NOON + np.arange(900.0)
    times[600:] += 3 * 3600
    feed(server, "page-gap", ar(900), times, **QUICK)
    page.goto(f"{server.url}/#/alarms?session=page-gap")
    follow(page, part(page, "alarms").get_by_role("link"))
    expect(tile(page, "Began")).to_have_text("15 Nov 2023, 12:10:00")
    expect(tile(page, "Ended")).to_have_text("15 Nov 2023, 15:10:00")
    expect(region(page, "Ended")).to_contain_text("It lasted 3 h")


def test_a_clock_that_is_set_back_leaves_the_chart_following(page, server):
    feed(server, "page-reset", ar(300), NOON + np.arange(300), **QUICK)
    open_session(page, server, "page-reset")
    expect_drawn(page, "box")
    times = (NOON - 86_400 + np.arange(100)).tolist()
    refused = server.http.post(
        path("page-reset", "/samples"), json={"values": [0], "times": times[:1]}
    )
    assert refused.status_code == 409  # until the next rows bear the new clock out
    feed(server, "page-reset", ar(99), times[1:])
    expect(part(page, "alarms")).to_contain_text("Clock")
    expect(tile(page, "Rows")).not_to_have_text("300")
    expect(point_at(page, "End", "ArrowLeft")).to_contain_text("14 Nov 2023")
    expect(part(page, "readings")).to_contain_text("1 reading had to be refused")
    follow(page, page.get_by_role("link", name="Clock").first)
    expect(point_at(page, "Home", "ArrowLeft")).to_contain_text("Sample")
