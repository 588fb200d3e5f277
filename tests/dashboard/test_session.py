import re

import numpy as np
import pytest
from playwright.sync_api import expect

from benchmarks.signals import ar
from tests.dashboard.screen import (
    LINEAR_THEN_CHAOTIC,
    NOON,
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
from tests.streaming import wait_for

NUMBER = r"-?\d[\d.]*(?:e-\d+)?"


def test_a_session_shows_its_past_once_and_leads_with_each_onset(page, server):
    feed(server, "page-past", LINEAR_THEN_CHAOTIC, NOON + np.arange(5000))
    open_session(page, server, "page-past")
    known = server.http.get(path("page-past")).json()

    expect_drawn(page, "box", "surprise", "timeline", "curve", "scatter")
    expect(tile(page, "Rows")).to_have_text("5,000")
    expect(tile(page, "Prediction gain")).to_have_text(f"{known['gain']:.1f} dB")
    expect(region(page, "Nature")).to_contain_text("(p = 0.01)")
    expect(part(page, "members").locator("tr")).to_have_count(len(known["members"]))
    expect(part(page, "slider")).to_have_attribute("max", "9")
    event = part(page, "events").get_by_role("button")
    expect(event).to_have_text(["15 Nov 2023, 12:50:00 · Became nonlinear"])
    expect_accessible(page)

    event.click()
    expect(part(page, "stack")).to_be_focused()
    expect(part(page, "subject")).to_contain_text("12:50:00 to")
    follow(page, page.get_by_role("link", name="Became nonlinear"))
    expect(tile(page, "Began")).to_have_text("15 Nov 2023, 12:50:00")
    expect(part(page, "verdict")).to_have_text(["Linear", "Nonlinear"])
    expect_drawn(page, "box", "curve")
    page.set_viewport_size({"width": 340, "height": 700})
    page.emulate_media(color_scheme="dark")
    expect_accessible(page)


def test_the_diagrams_follow_the_latest_window_unless_one_is_picked(page, server):
    values = LINEAR_THEN_CHAOTIC.copy()
    values[700] = 60  # a glitch, which the notes place
    feed(server, "page-pick", values[:1500])
    open_session(page, server, "page-pick")
    expect(part(page, "subject")).to_have_text("Sample 1,000 to sample 1,500")

    for key in "Home", "ArrowRight", "Enter":
        part(page, "timeline").press(key)
    feed(server, "page-pick", values[1500:])
    second = server.http.post("/v1/dvv", json={"values": list(values[500:1000]), "start": 500})
    expect(tile(page, "Nature")).to_have_text("Nonlinear")
    expect(part(page, "subject")).to_have_text("Sample 500 to sample 1,000")
    grounds = second.json()["summary"].partition(": ")[2].rstrip(".")
    expect(page.locator(".verdict")).to_contain_text(grounds, ignore_case=True)
    expect(part(page, "notes").locator("li")).to_have_text(second.json()["notes"])

    button(page, "Follow latest").press("Enter")
    expect(part(page, "subject")).to_have_text("Sample 4,500 to sample 5,000")


@pytest.mark.parametrize(("level", "unit"), [(0, 1e-12), (5e7, 1)])
def test_a_prediction_is_read_at_the_sample_that_it_predicts(page, server, level, unit):
    session = f"page-aligned-{unit}"
    feed(server, session, [None, *(level + unit * ar(600))])
    open_session(page, server, session)
    expect(point_at(page, "ArrowLeft", "ArrowLeft")).to_have_text("Sample 599")

    shown = np.array(re.findall(NUMBER, part(page, "readout").inner_text()), float)
    rows = server.http.get(path(session, "/history")).json()
    before = [rows[column][598] for column in ("next", "lower", "upper")]
    assert shown == pytest.approx([rows["values"][599], *before], rel=0, abs=0.01 * unit)


def test_channels_are_stacked_on_one_clock_from_a_second_to_everything(page, server):
    session, names = "page/<img src=x> 100%#?", ["<b>level</b>", "flow", "pump"]
    rows = np.arange(10_000)[:, None] * [1, -1, 2]
    setup = {"channels": names[:2], "inputs": names[2:], "model": {"kind": "linear"}}
    feed(server, session, rows, NOON + np.arange(10_000) / 10, monitor=None, **setup)
    with page.expect_response("**/forecast?*") as forecast:
        open_session(page, server, session)
    assert forecast.value.ok
    expect(page.locator(".lanes b")).to_have_text(names)
    expect(page.locator("main img")).to_have_count(0)

    page.get_by_label("Span shown").select_option("Everything")
    part(page, "stack").hover(position={"x": 200, "y": 50})
    expect(part(page, "readout").first).to_have_text(re.compile(r"^1\d{3} to 1\d{3}$"))
    page.get_by_label("Span shown").select_option("1 second")
    point_at(page, "Home")
    part(page, "stack").hover(position={"x": 620, "y": 50})
    expect(part(page, "moment")).to_have_text("15 Nov 2023, 12:00:00.500")
    expect(part(page, "readout")).to_contain_text(["5, predicted", "-5, predicted", "10"])
    expect(point_at(page, "Shift+ArrowRight", "Shift+ArrowRight")).to_contain_text("12:00:01")


def test_pausing_holds_the_view_while_rows_arrive(page, server):
    feed(server, "page-pause", ar(700))
    open_session(page, server, "page-pause")
    expect_drawn(page, "box")
    button(page, "Pause").click()
    part(page, "stack").hover()
    expect(part(page, "moment")).to_contain_text("Sample")
    held = part(page, "moment").inner_text()
    feed(server, "page-pause", ar(200, seed=1))
    expect(tile(page, "Rows")).to_have_text("900")
    expect(region(page, "Rows")).to_contain_text(re.compile(r"Last row \d+ s ago"))
    expect(part(page, "moment")).to_have_text(held)

    button(page, "Follow").press("Enter")
    expect(part(page, "moment")).not_to_have_text(held)


def test_a_submitted_window_shows_its_drift_at_once(page, server):
    feed(server, "page-submitted", [1.0])
    open_session(page, server, "page-submitted")
    for window in np.split(LINEAR_THEN_CHAOTIC, 5):
        server.http.post("/v1/dvv", json={"values": list(window), "session": "page-submitted"})
    expect(part(page, "events")).to_contain_text("Sample 3,000 of the submitted windows")

    follow(page, page.get_by_role("link", name="Became nonlinear"))
    expect(part(page, "submitted")).to_be_visible()
    expect(part(page, "stack")).to_be_hidden()


def test_a_window_with_jumps_in_time_is_tested_as_the_monitor_tested_it(page, server):
    times = NOON + np.flatnonzero(np.arange(556) % 50 < 45)[:500]
    feed(server, "page-jumps", LINEAR_THEN_CHAOTIC[-500:], times)
    open_session(page, server, "page-jumps")
    expect(part(page, "notes")).to_contain_text("Jumps in time count as")
    (reading,) = server.http.get(path("page-jumps", "/windows")).json()["windows"]
    expect(part(page, "determinism")).to_have_text(f"{reading['determinism']:.2f}")


def test_the_cursor_crosses_the_edge_and_a_gap_and_reads_the_forecast(page, server):
    times = NOON + 20 * np.delete(np.arange(400), slice(4, 100))
    feed(server, "page-cursor", ar(304), times, monitor=None)
    open_session(page, server, "page-cursor")
    expect_drawn(page, "box")
    page.get_by_label("Span shown").select_option("1 minute")
    expect(point_at(page, "Home", "ArrowLeft", *["ArrowLeft"] * 3)).to_contain_text("12:00:00")
    expect(point_at(page, *["ArrowRight"] * 9)).to_contain_text("12:35:00")
    point_at(page, "Shift+ArrowRight")
    expect(page.get_by_label("Span shown")).to_have_value("60")

    page.get_by_label("Span shown").select_option("1 hour")
    point_at(page, "End")
    part(page, "stack").hover(position={"x": 1150, "y": 50})
    expect(part(page, "readout")).to_have_text(re.compile(rf"^Forecast {NUMBER} \("))


def test_no_name_or_figure_is_cut_off_on_a_phone(page, server):
    names = [f"north/compressor {number}/discharge pressure" for number in range(12)]
    rows = np.column_stack([-1234.5 + ar(200, seed=seed) for seed in range(12)])
    feed(server, "page-phone", rows, channels=names, monitor=None, model={"kind": "linear"})
    page.set_viewport_size({"width": 390, "height": 800})
    open_session(page, server, "page-phone")
    point_at(page, "ArrowLeft")
    expect(part(page, "readout").first).to_contain_text("predicted")
    cut = "all => all.filter(it => it.scrollWidth > it.clientWidth).length"
    assert page.locator(".lanes .lane > p, .lanes .lane > p > *").evaluate_all(cut) == 0


def test_deleting_asks_first_and_cannot_seem_cancelled_once_sent(page, server):
    feed(server, "page-doomed", [1.0])
    open_session(page, server, "page-doomed")
    button(page, "Delete").press("Enter")
    expect(page.get_by_role("dialog", name="Delete page-doomed?")).to_be_visible()
    page.keyboard.press("Enter")  # the focus starts on the harmless choice
    expect(page.get_by_role("dialog")).to_be_hidden()
    assert server.http.get(path("page-doomed")).status_code == 200

    stalled = []
    page.route(
        f"**{path('page-doomed')}",
        lambda call: stalled.append(call) if call.request.method == "DELETE" else call.continue_(),
    )
    button(page, "Delete").click()
    with page.expect_request(lambda call: call.method == "DELETE"):
        button(page, "Delete for good").click()
    expect(button(page, "Deleting…")).to_be_visible()
    button(page, "Close").click()
    expect(part(page, "toast")).to_contain_text("may still be carried out")
    stalled[0].continue_()
    expect(part(page, "toast")).to_contain_text("The server has carried it out")
    assert server.http.get(path("page-doomed")).status_code == 404


def test_going_back_closes_a_dialog(page, server):
    for session in "page-one", "page-other":
        feed(server, session, [1.0])
        open_session(page, server, session)
    button(page, "Delete").click()
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("page-one")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_session_deleted_elsewhere_is_reported(page, server):
    feed(server, "page-gone", [1.0])
    open_session(page, server, "page-gone")
    expect_drawn(page, "box")
    server.http.delete(path("page-gone"))
    expect(page.get_by_role("heading", name="No such session")).to_be_visible()


def test_a_phone_needs_no_sideways_scrolling_and_charts_follow_the_theme(page, server):
    brightness = """canvas => {
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        const reds = data.filter((_, i) => i % 4 === 0 && data[i + 3] > 200);
        return reds.reduce((sum, red) => sum + red, 0) / reds.length;
    }"""
    session = "page-" + "w" * 123
    feed(server, session, ar(1000), labels={"note": "w" * 200})
    page.set_viewport_size({"width": 340, "height": 700})
    open_session(page, server, session)
    expect_drawn(page, "box", "scatter")
    assert page.evaluate("document.documentElement.scrollWidth") == 340

    # The grid covers most of a chart, and is light on a light page.
    canvas = part(page, "scatter").locator("canvas")
    wait_for(lambda: canvas.evaluate(brightness) > 128)
    page.emulate_media(color_scheme="dark")
    wait_for(lambda: canvas.evaluate(brightness) < 128)
