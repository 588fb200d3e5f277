"""Changing what a session or a file takes for normal, and how it is watched."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.signals import ar
from tests.dashboard.screen import (
    NOON,
    button,
    drag,
    drop,
    expect_accessible,
    expect_drawn,
    feed,
    open_session,
    part,
    path,
    point_at,
    table,
    tile,
)
from tests.streaming import wait_for


def test_settings_turn_a_monitor_on_and_change_the_model_and_the_labels(page, server):
    server.http.post("/v1/sessions", json={"id": "page-bare", "monitor": None})
    open_session(page, server, "page-bare")
    expect(part(page, "box")).to_have_class(re.compile("empty"))
    expect(page.get_by_text("has no monitor")).to_be_visible()
    expect(part(page, "timeline")).to_be_hidden()

    button(page, "Settings").click()
    page.get_by_label("Alarm sensitivity").select_option("high")
    page.get_by_role("combobox", name="Model").select_option("grbf")
    page.get_by_role("textbox", name="Labels").fill("site=north\nnonsense")
    button(page, "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text('"nonsense" as name=value')
    expect_accessible(page)
    page.get_by_role("textbox", name="Labels").fill("site=north")
    button(page, "Save").click()
    expect(part(page, "setup")).to_contain_text(re.compile("grbf.*high sensitivity"))
    expect(page.get_by_role("link", name="site=north")).to_be_visible()
    expect(part(page, "timeline")).to_be_visible()


def test_saving_settings_changes_only_what_was_touched_and_keeps_the_view(page, server):
    session, rows = "page-kept", np.column_stack([ar(700, seed=seed) for seed in range(3)])
    setup = {"monitor": {"window": "1s", "dimension": 3}, "model": {"coverage": 0.8}, "rate": 10}
    feed(server, session, rows, channels=["flow", "pump", "old"], labels={"a": "1"}, **setup)
    open_session(page, server, session)
    expect(part(page, "setup")).to_contain_text("windows of 128 samples")
    expect_drawn(page, "box")
    page.get_by_label("Span shown").select_option("10 seconds")
    expect(page).to_have_url(re.compile("span=10"))

    button(page, "Settings").click()
    elsewhere = {"labels": {"a": "1", "b": "2"}, "monitor": {"sensitivity": "low"}}
    server.http.patch(path(session), json=elsewhere).raise_for_status()
    page.get_by_role("textbox", name="Window").fill("100")
    button(page, "Save").click()
    expect(part(page, "problem")).to_have_text(re.compile(r"^“Window” must be at least 128[^\[]*$"))
    page.get_by_role("textbox", name="Window").fill("200")
    page.get_by_role("combobox", name="Model").select_option("linear")
    page.get_by_role("textbox", name="Labels").fill("c=3")
    page.get_by_role("dialog").get_by_label("pump").select_option("Input")
    page.get_by_role("dialog").get_by_label("old").select_option("Retired")
    button(page, "Save").click()
    expect(page.locator(".lanes .lane > p").last).to_have_text("pumpinput")
    expect(page.get_by_label("Span shown")).to_have_value("10")
    expect(button(page, "Settings")).to_be_focused()

    now = server.http.get(path(session)).json()
    assert (now["labels"], now["inputs"], now["retired"]) == (
        {"b": "2", "c": "3"},
        ["pump"],
        ["old"],
    )
    assert (now["model"]["kind"], now["model"]["coverage"]) == ("linear", 0.8)
    assert [now["monitor"][name] for name in ("window", "dimension", "sensitivity")] == [
        200,
        3,
        "low",
    ]


def test_a_healthy_period_is_dragged_and_limits_are_set_on_the_chart(page, server):
    session = "page-normal"
    feed(server, session, ar(1000)[:, None], NOON + np.arange(1000), channels=["<i>flow"])
    open_session(page, server, session)
    expect_drawn(page, "box")
    page.get_by_label("Span shown").select_option("Everything")
    button(page, "Mark a healthy period").click()
    drag(page, 0.6, 0.1)
    button(page, "Call it healthy").click()
    expect(part(page, "period")).to_have_text(re.compile(r"^Healthy: .*12:01:\d\d to .*12:11:\d\d"))
    start, stop = server.http.get(path(session)).json()["monitor"]["reference"]
    assert (start[:16], stop[:16]) == ("2023-11-15T12:01", "2023-11-15T12:11")
    button(page, "Undo").click()
    expect(part(page, "period")).not_to_contain_text("Healthy")

    button(page, "Limits").click()
    page.get_by_label("Low limit of <i>flow").fill("9")
    page.get_by_label("High limit of <i>flow").fill("8")
    button(page, "Save").click()
    expect(part(page, "problem")).to_contain_text("low limit of <i>flow must be below")
    expect_accessible(page)
    page.get_by_label("Low limit of <i>flow").fill("")
    button(page, "Save").click()
    expect(part(page, "period")).to_contain_text("Limits on 1 channel")
    feed(server, session, np.full((20, 1), 8.5), NOON + 1000 + np.arange(20))
    expect(part(page, "alarms")).to_contain_text("Limit")


@pytest.mark.parametrize("rate", [None, 1])
def test_a_healthy_period_given_as_a_duration_is_drawn(page, server, rate):
    session, monitor = f"page-duration-{rate}", {"reference": "2m30s"}
    feed(server, session, ar(200), NOON + np.arange(200), monitor=monitor, rate=rate)
    open_session(page, server, session)
    expect(part(page, "period")).to_have_text(re.compile(r"^Healthy: .*12:00:00 to .*12:02:30"))
    expect(part(page, "healthy")).to_be_visible()


def test_late_readings_and_each_channels_kind_are_shown(page, server):
    session, counter = "page-kinds", np.cumsum(2 + np.sin(np.arange(300) / 5))
    rows, times = np.column_stack([counter, ar(300)]), NOON + np.arange(300.0)
    feed(server, session, rows, times, channels=["energy", "flow"])
    server.http.post("/api/v2/write?precision=ms", content=f"{session} flow=77 {NOON + 290}500")
    server.http.post("/api/v2/write?precision=s", content=f'{session} mode="auto" {NOON + 299}')
    open_session(page, server, session)
    expect(part(page, "readings")).to_contain_text("1 reading came late")
    expect(part(page, "readings")).to_contain_text("1 field held no number")
    page.get_by_label("Span shown").select_option("10 seconds")

    def reaches_it():  # which is fetched a moment after the rows that came in time
        part(page, "stack").blur()
        return point_at(page, *["ArrowLeft"] * 10).inner_text().endswith("12:04:50.500")

    wait_for(reaches_it)
    expect(part(page, "readout").last).to_have_text("77")

    kinds = part(page, "kinds")
    expect(kinds.locator("option:checked")).to_have_text(["Counter, as found", "Analog, as found"])
    with page.expect_response(lambda answer: answer.request.method == "PATCH"):
        kinds.get_by_label("flow").select_option("Angle")
    assert server.http.get(path(session)).json()["kinds"] == {"flow": "angle"}


def test_a_file_takes_limits_and_a_reference_and_an_alarms_channel_comes_first(page, server):
    columns = {f"tag{number}": ar(400, seed=number).round(3) for number in range(12)}
    columns["tag10"][300:] += 3
    page.goto(server.url)
    drop(page, plant=table(**columns))
    expect(tile(page, "Rows")).to_have_text("400")
    button(page, "Mark a healthy period").click()
    drag(page, 0, 0.5)
    button(page, "Call it healthy").click()
    expect(part(page, "period")).to_have_text(
        re.compile(r"^Healthy: sample \d to sample (199|20\d)")
    )
    button(page, "Limits").click()
    page.get_by_label("High limit of tag11").fill("-100")
    with page.expect_request(re.compile(r"scan\?.*reference=\d%2C\d+&limits=.*tag11")):
        button(page, "Save").click()
    button(part(page, "alarms"), "Limit").click()
    expect(page.locator(".lanes b").first).to_have_text("tag11")
    expect(page.locator(".lanes b").first).to_be_in_viewport()
    page.reload()
    expect(part(page, "period")).to_contain_text("Limits on 1 channel")
