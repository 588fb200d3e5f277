import json

import numpy as np
import pytest

from tests.dashboard.firefox import FIREFOX, firefox
from tests.dashboard.screen import FREEZING, NOON, feed

DROP = """{
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([%s], "level.csv"));
    const picker = document.querySelector("[type=file]");
    picker.files = dataTransfer.files;
    picker.dispatchEvent(new Event("change"));
}"""


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not on PATH")
def test_every_view_works_in_firefox(server, tmp_path):
    feed(server, "page-firefox", FREEZING, NOON + np.arange(750))
    with firefox(tmp_path) as tab:
        tab.goto(f"{server.url}/#/?text=page-firefox")
        tab.wait_for(".alarms a", "Stuck")
        tab.evaluate("document.querySelector('.alarms a').click()")
        tab.wait_for(".lanes .chart:not(.empty) canvas")
        tab.wait_for("h1", "Stuck")
        tab.evaluate("document.querySelector('.trail [data-part=session]').click()")
        tab.wait_for("[data-part=curve]:not(.empty)")
        tab.evaluate(DROP % json.dumps("\n".join(map(str, FREEZING))))
        tab.wait_for("[href^='blob:']", "report")
        tab.call("browsingContext.reload", context=tab.context, wait="complete")
        tab.wait_for(".alarms button", "Stuck")
    assert not tab.errors
