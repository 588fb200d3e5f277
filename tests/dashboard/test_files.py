import csv
import io
import re

import numpy as np
import pytest
import soundfile
import wfdb
from playwright.sync_api import expect

from benchmarks.signals import ar, henon
from tests.dashboard.screen import (
    LINEAR_THEN_CHAOTIC,
    button,
    drop,
    expect_accessible,
    expect_drawn,
    part,
    point_at,
    region,
    table,
    tile,
)

MARKUP = "<img src=x>"


@pytest.fixture(autouse=True)
def start(page, server):
    page.goto(server.url)


def choose(page, files):
    with page.expect_file_chooser() as chooser:
        button(page, "Analyse a file").click()
    chooser.value.set_files(files)


def upload(page, name, content):
    choose(page, {"name": name, "mimeType": "", "buffer": content})


def reanalyse(page, label, text):
    part(page, "options").evaluate("details => details.open = true")
    page.get_by_role("main").get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Enter")


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name).click()
    return started.value.path().read_text("utf-8-sig")


def test_a_table_shows_every_channel_on_its_dates_and_can_be_taken_away(page, browser):
    hours = np.datetime64("2024-01-01T00:00") + np.arange(5000).astype("m8[h]")
    text = table(time=hours, steady=ar(5000, seed=1), **{MARKUP: LINEAR_THEN_CHAOTIC})
    drop(page, **{MARKUP: text})
    expect(page.get_by_role("heading", level=1)).to_have_text(f"{MARKUP}.csv")
    expect(page.locator(".lanes b")).to_have_text(["steady", MARKUP])
    expect(region(page, "Rows")).to_contain_text("208 days, one every 60 min")
    expect(part(page, "channels").locator("tr")).to_contain_text(["No change", "1 change"])
    expect(part(page, "channels").locator("b")).to_have_text(["Linear", "Changes"])
    expect(page.locator("main img")).to_have_count(0)

    page.reload()
    drift = part(page, "alarms").locator("li", has_text="Became nonlinear")
    expect(drift).to_contain_text("5 May 2024, 00:00:00")
    drift.get_by_role("button").click()
    expect(part(page, "evidence").locator(".figure")).to_have_text(["Linear", "Nonlinear"])
    expect_drawn(page, "box", "timeline", "curve", "scatter")
    expect_accessible(page)

    alarms = list(csv.DictReader(io.StringIO(download(page, "Alarms as CSV"))))
    assert ("became_nonlinear", "2024-05-05 00:00:00") in [
        (alarm["kind"], alarm["onset_time"]) for alarm in alarms
    ]
    assert download(page, "Windows as CSV").count("\nsteady,") >= 5
    report = download(page, "Download the report")

    page.set_viewport_size({"width": 700, "height": 900})
    page.emulate_media(media="print")
    for canvas in page.locator(".chart canvas").all():
        box = canvas.bounding_box()
        assert box is None or box["x"] + box["width"] <= 700

    page.emulate_media(media="screen")
    button(page, "Close").click()
    expect(page).to_have_url(re.compile("#/$"))
    page.go_back()
    expect(page.get_by_text("choose it again")).to_be_visible()

    with browser.new_context(offline=True, viewport={"width": 340, "height": 700}) as elsewhere:
        saved = elsewhere.new_page()
        saved.set_content(report)
        expect(saved.get_by_role("heading", level=1)).to_have_text(f"{MARKUP}.csv")
        expect_accessible(saved)


def test_each_dropped_file_is_read_and_markers_make_samples_missing(page):
    values = henon(1000).round(4)
    values[100::100] = -200
    marked = table(time=600 + np.arange(1000) / 10, level=values)
    drop(page, tiny=table(level=henon(5)), marked=marked.replace(",", ";").replace(".", ","))
    expect(tile(page, "Verdict")).to_have_text("Inconclusive")
    expect(region(page, "Judged for drift")).to_contain_text("too short")

    page.get_by_role("link", name="marked.csv").click()
    expect(region(page, "Rows")).to_contain_text("None missing")
    expect(point_at(page, "ArrowLeft")).to_contain_text(re.compile(r"699\.[89] s"))
    reanalyse(page, "Missing-value markers", "-200,0; Bad")
    expect(region(page, "Rows")).to_contain_text("9 missing")
    expect(region(page, "Verdict")).to_contain_text("(p = 0.01)")


def test_dates_keep_their_offset_and_rates_their_digits(page):
    times = [f"2024-01-01T12:00:{second:02}+05:30" for second in range(12)]
    uneven = np.datetime64("2024-01-01") + np.r_[0:300_000:1000, 300_000:301_000:10].astype(
        "m8[ms]"
    )
    drop(
        page,
        brief=table(time=times, a=ar(12), b=ar(12, seed=1), c=ar(12, seed=2)),
        daily=table(time=[f"09:03:{second:02}" for second in range(60)], level=ar(60)),
        uneven=table(time=uneven, level=ar(400)),
    )
    expect(tile(page, "Verdict")).to_have_text("Inconclusive")
    expect(region(page, "Rows")).to_contain_text("Times in +05:30")
    expect(point_at(page, "ArrowLeft")).to_contain_text("1 Jan 2024, 12:00:1")
    page.get_by_role("link", name="daily.csv").click()
    expect(tile(page, "Rows")).to_have_text("60")
    expect(point_at(page, "ArrowLeft")).to_have_text(re.compile(r"^09:03:5[89]$"))
    page.get_by_role("link", name="uneven.csv").click()
    expect(region(page, "Rows")).to_contain_text("at 1.33 Hz on average")

    sound = io.BytesIO()
    soundfile.write(sound, np.zeros(300), 11_025, format="WAV")
    upload(page, "short.wav", sound.getvalue())
    expect(region(page, "Rows")).to_contain_text("at 11025 Hz")


def test_a_recording_of_two_files_is_one(page, tmp_path):
    signals = np.column_stack([henon(400), ar(400)])
    wfdb.wrsamp("heart", 250, ["mV"] * 2, ["I", "II"], signals, fmt=["16"] * 2, write_dir=tmp_path)
    choose(page, [tmp_path / "heart.dat", tmp_path / "heart.hea"])
    expect(page.locator(".lanes .lane > p")).to_have_text(["ImV", "IImV"])
    expect(tile(page, "Verdict")).to_have_text("1 of 2 nonlinear")


def test_skipping_the_heading_reads_the_rest_and_a_changed_file_is_named(page, tmp_path):
    file = tmp_path / "level.csv"
    file.write_text(table(level=henon(400)))
    choose(page, file)
    expect(tile(page, "Rows")).to_have_text("400")
    reanalyse(page, "Lines to skip", "11")
    expect(tile(page, "Rows")).to_have_text("390")
    reanalyse(page, "Window", "5")
    expect(part(page, "notice")).to_contain_text("“Window”")

    file.write_text(table(level=henon(300)))
    reanalyse(page, "Window", "")
    expect(part(page, "notice")).to_contain_text("level.csv has changed")


def test_a_dropped_folder_is_called_one(page, tmp_path):
    expect(button(page, "Analyse a file")).to_be_enabled()
    devtools = page.context.new_cdp_session(page)
    dragged = {"items": [], "files": [str(tmp_path)], "dragOperationsMask": 1}
    for step in "dragEnter", "dragOver", "drop":
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": dragged})
    expect(page.get_by_role("alert")).to_contain_text(f'"{tmp_path.name}" is a folder')


def test_a_long_recording_says_what_was_not_judged(page):
    sound = io.BytesIO()
    soundfile.write(sound, np.zeros(101_000), 8000, format="WAV")
    upload(page, "silence.wav", sound.getvalue())
    expect(region(page, "Verdict")).to_contain_text("by its windows")
    expect(tile(page, "Verdict")).to_have_text("Inconclusive")
    expect(tile(page, "Judged for drift")).to_have_text("0%")
    expect(page.get_by_text("No change of nature")).to_have_count(0)
    page.get_by_label("Window to inspect").press("Home")
    expect(part(page, "subject")).to_contain_text("0 s to ")


def test_a_minute_of_sound_is_sent_on_to_the_command(page):
    sound = io.BytesIO()
    soundfile.write(sound, np.zeros(60 * 44_100), 44_100, format="FLAC")
    upload(page, "minute.flac", sound.getvalue())
    expect(page.get_by_role("alert")).to_contain_text("phasewatch scan")


def test_an_unreadable_file_shows_the_cause(page, server):
    upload(page, "prose.txt", b"no numbers here\n")
    problem = server.http.post("/v1/files/read?name=prose.txt", content=b"no numbers here\n").json()
    expect(page.get_by_role("alert")).to_contain_text(problem["detail"][:30], ignore_case=True)
    expect(page.locator(".tile")).to_have_count(0)
