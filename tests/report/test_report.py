import csv
import io
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from benchmarks.signals import ar, henon
from phasewatch import analyze, scan
from phasewatch.monitor.options import MonitorOptions
from phasewatch.report.documents import alarms_csv, html_report, windows_csv
from phasewatch.report.findings import Excerpt, gather, places_of
from phasewatch.signals.table import Table

MARKUP, FORMULA = "<script>alert(1)</script>", "=1+1"
NOON = 1_700_049_600.0  # 15 November 2023


def findings_of(table, name="plant.csv", blocks=None, **options):
    return gather(name, blocks or [table], scan(table, **options), MonitorOptions(**options))


def alone(values, **options):
    return findings_of(Table(np.reshape(values, (-1, 1)).astype(float), ("value",)), **options)


def rows_of(text):
    assert text.startswith("\ufeff")  # for Excel
    return list(csv.DictReader(io.StringIO(text[1:])))


def elements(html):
    found, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: found.append((tag, dict(attributes)))
    parser.feed(html)
    return found


@pytest.fixture(scope="module")
def plant():
    frozen = ar(5000, seed=1)
    frozen[3600:4000] = frozen[3600]
    values = np.column_stack([np.concatenate([ar(3000), henon(2000)]), frozen])
    return Table(values, (MARKUP, FORMULA), rate=1.0, start=NOON, dated=True, units=("bar", None))


@pytest.fixture(scope="module")
def found(plant):
    return findings_of(plant, MARKUP, window=500)


def test_the_report_holds_every_alarm_and_both_sides_of_a_drift(found):
    html = html_report([found])
    assert {"stuck", "became_nonlinear"} <= {alarm.kind for alarm in found.scan.alarms}
    assert html.count("raised at") == len(found.scan.alarms)
    assert re.search(r"Stuck from 2023-11-15 13:00:0[01]", html)
    (drift,) = (each for each in found.evidence if each.alarm.kind == "became_nonlinear")
    assert [side.nature.verdict for side in drift.sides.values()] == ["linear", "nonlinear"]
    assert drift.sides["After"].start > drift.alarm.onset
    assert html.count('aria-label="DVV plot"') == 2 + len(found.channels)


def test_a_channel_that_changes_its_nature_is_judged_by_its_windows(found):
    changing = found.channels[0]
    assert (changing.changes, changing.whole) == (1, None)
    assert re.match(r"Its nature changes.*\d linear, \d nonlinear", changing.reason)
    assert found.grounds[MARKUP].nature.verdict == changing.verdict


def test_the_report_and_the_tables_keep_the_files_zone_and_say_how_it_was_read():
    values = ar(1500)
    values[1200] = 40
    clock = {"rate": 1 / 60, "start": NOON, "dated": True, "zone": "+05:30"}
    table = Table(values[:, None], ("Füllstand",), **clock)
    found = gather("tank.csv", [table], scan(table), MonitorOptions(), markers=["-200"])
    html = html_report([found])
    for said in "from 2023-11-15 17:30:00+05:30", "one row every 60 s", "as missing: -200":
        assert said in html
    assert ">15 Nov 18:00<" in html and ">15 Nov 12:00<" not in html
    (spike,) = rows_of(alarms_csv(found))
    assert spike["channels"] == "Füllstand"
    assert (spike["onset_time"], spike["end_time"]) == (
        "2023-11-16 13:30:00+05:30",
        found.axis.text(int(spike["end"])),
    )


def test_the_report_loads_nothing_and_names_stay_text(found):
    tags = elements(html_report([found, found]))
    assert not {"script", "link", "img", "iframe"} & {tag for tag, _ in tags}
    targets = {f"#{attributes.get('id')}" for _, attributes in tags}
    links = [attributes["href"] for _, attributes in tags if "href" in attributes]
    assert links and set(links) <= targets


def test_blocks_give_the_same_report_as_the_whole(plant, found):
    blocks = [
        replace(plant, values=plant.values[start : start + 777], start=NOON + start)
        for start in range(0, len(plant), 777)
    ]
    again = gather(MARKUP, blocks, found.scan, found.options)
    assert html_report([again]) == html_report([found])


def test_the_tables_are_on_the_files_clock_and_run_no_formula(found):
    alarms = rows_of(alarms_csv(found))
    assert [row["kind"] for row in alarms] == [alarm.kind for alarm in found.scan.alarms]
    (stuck,) = (row for row in alarms if row["kind"] == "stuck")
    assert stuck["channels"] == f"'{FORMULA}" and not stuck["summary"].startswith("=")
    windows = rows_of(windows_csv(found))
    assert len(windows) == len(found.scan.windows)
    first = windows[0]["start_time"], windows[0]["time"]
    assert first == ("2023-11-15 12:00:00", "2023-11-15 12:08:19")


def test_jumps_in_time_are_gaps_to_the_report_as_they_are_to_the_scan():
    kept = np.arange(2200) % 50 < 45
    values = np.concatenate([ar(1320), henon(880)])[kept]
    table = Table(values[:, None], ("value",), times=np.flatnonzero(kept).astype(float))
    found = findings_of(table, window=396)
    scanned = {window.start: window.nonlinearity for window in found.scan.windows}
    sides = [side for each in found.evidence for side in each.sides.values()]
    assert sides and all(scanned[side.start] == side.nature.nonlinearity for side in sides)
    steady = replace(table, values=ar(2200)[kept, None])
    whole, expected = findings_of(steady, window=396).channels[0].whole, analyze(steady)
    assert (whole.nonlinearity, whole.notes) == (expected.nonlinearity, expected.notes)


def test_a_gap_and_a_spike_last_as_long_as_they_did():
    values, times = ar(1500), NOON + 60 * np.arange(1500.0)
    values[1200] = 40
    times[600:] += 3 * 3600
    found = findings_of(Table(values[:, None], ("value",), times=times, dated=True))
    assert [(row["onset_time"], row["end_time"]) for row in rows_of(alarms_csv(found))] == [
        ("2023-11-15 22:00:00", "2023-11-16 01:00:00"),
        ("2023-11-16 11:00:00", "2023-11-16 11:01:00"),
    ]
    assert list(map(found.axis.lasted, found.scan.alarms)) == ["3 hours", "60 seconds"]


def test_an_outline_keeps_every_extreme():
    values = np.random.default_rng(0).normal(size=(1003, 1))
    values[40:60] = np.nan
    excerpt = Excerpt(["value"], 3, 1003, 100)
    for start in range(0, 1003, 37):
        block = Table(values[start : start + 37], ("value",))
        excerpt.take(block, start, places_of(block, start))
    stretches = values[3:].reshape(100, 10)
    np.testing.assert_array_equal(excerpt.least[:, 0], np.fmin.reduce(stretches, axis=1))
    np.testing.assert_array_equal(excerpt.greatest[:, 0], np.fmax.reduce(stretches, axis=1))
    np.testing.assert_array_equal(excerpt.places, np.arange(3, 1003, 10))


def test_what_was_not_judged_is_said():
    (constant,) = alone(np.ones(3000)).channels
    assert (constant.verdict, constant.judged) == ("inconclusive", 0)
    assert constant.drift.startswith("Not judged for drift")
    (partly,) = alone(np.concatenate([ar(2000), np.zeros(1000)]), window=1000).channels
    assert partly.drift.endswith("1,000 of its 3,000 samples were not judged.")


@pytest.mark.parametrize(
    "values",
    [[1.0], [np.nan] * 5, [5e7, 5e7 + 0.01, 5e7], [1e308, -1e308, 0], [1e-320, 0], [1, 1 + 2e-16]],
    ids=str,
)
def test_any_finite_samples_can_be_drawn(values):
    paths = [
        attributes["d"]
        for tag, attributes in elements(html_report([alone(values)]))
        if tag == "path"
    ]
    assert paths and not re.search("nan|inf", "".join(paths))
