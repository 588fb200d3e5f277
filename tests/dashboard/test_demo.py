import re

from playwright.sync_api import expect

from tests.dashboard.screen import (
    button,
    follow,
    part,
    region,
)


def test_the_demo_survives_a_reload_and_each_fault_raises_its_own_alarm(page, server):
    page.goto(server.url)
    for _ in range(2):
        before = page.url
        button(page.get_by_role("banner"), "Run the demo").click()
        expect(page).not_to_have_url(before)
        expect(part(page, "sessions").get_by_role("link", name="demo-")).to_have_count(6)
        button(page, "Stop").press("Enter")
        expect(part(page, "told")).to_have_text("The demo was stopped.")
        expect(button(page, "Remove")).to_be_focused()

    # As if it had been running, and the page came back after its end.
    page.evaluate("""() => {
        const demo = JSON.parse(sessionStorage["phasewatch-demo"]);
        sessionStorage["phasewatch-demo"] = JSON.stringify({ ...demo, ended: "" });
    }""")
    page.route("**/readyz", lambda call: call.fulfill(json={}))
    page.clock.set_system_time(page.evaluate("Date.now()") / 1000 + 100)
    page.reload()
    expect(part(page, "told")).to_have_text("The demo has ended.")
    expect(part(page, "steps").get_by_text(": alarm")).to_have_count(5, timeout=120_000)
    expect(part(page, "steps")).to_contain_text("It is told to stop: no alarm")

    label = "plant=" + re.search(r"demo-\w+", page.url)[0]
    alarms = server.http.get("/v1/alarms", params={"label": label}).json()["alarms"]
    standing = (alarm for alarm in alarms if alarm["state"] == "open")
    assert sorted((alarm["session"].split("/")[1], alarm["kind"]) for alarm in standing) == [
        ("boiler", "shift"),
        ("buffer-tank", "stuck"),
        ("fan", "trend"),
        ("feed-pump", "shift"),
        ("reactor", "became_nonlinear"),
    ]
    assert sum("reactor" not in alarm["session"] for alarm in alarms) == 4
    assert not any("chiller" in alarm["session"] for alarm in alarms)
    assert all(alarm["index"] > 3000 for alarm in alarms)  # nothing from before the demo
    assert min(alarm["onset"] for alarm in alarms if "pump" in alarm["session"]) == 3450  # the trip
    follow(page, part(page, "alarms").get_by_role("link", name="fan · Trend"))
    expect(region(page, "Time to the limit")).to_contain_text("reaches 7.1")
    button(page, "Remove").click()
    button(page, "Delete for good").click()
    expect(part(page, "demo")).to_be_hidden()
    assert server.http.get("/v1/sessions", params={"text": "demo-"}).json()["total"] == 0
