import re
import sqlite3
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.clients.relay import Relay
from tests.dashboard.screen import (
    FREEZING,
    LINEAR_THEN_CHAOTIC,
    button,
    expect_accessible,
    expect_drawn,
    feed,
    open_session,
    part,
    path,
    point_at,
    tile,
)
from tests.programs import nginx
from tests.server import Server

TOKEN = "s3cret/+token"


@pytest.fixture(scope="module")
def spare_server(browser, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("dashboard"), token=TOKEN) as running:
        yield running


@pytest.fixture
def own_server(spare_server):
    """A server with a token and no sessions, which the test may disturb."""
    for session in spare_server.http.get("/v1/sessions").json()["sessions"]:
        spare_server.http.delete(path(session["id"]))
    return spare_server


@pytest.fixture
def admitted(page):
    page.add_init_script(f"sessionStorage.setItem('phasewatch-token', '{TOKEN}')")
    return page


def test_the_page_starts_with_a_welcome_whose_example_works(admitted, own_server, monkeypatch):
    monkeypatch.setenv("PHASEWATCH_TOKEN", TOKEN)
    admitted.goto(own_server.url)
    expect(admitted.locator(".welcome")).to_be_visible()
    expect_accessible(admitted)
    subprocess.run(["bash", "-c", part(admitted, "example").inner_text()], check=True)
    expect(part(admitted, "sessions")).to_contain_text("3 rows")
    expect(admitted.locator(".welcome")).to_be_hidden()


def test_a_damaged_session_is_listed_and_can_be_deleted(admitted, own_server):
    own_server.http.post("/v1/sessions", json={"id": "pump"})
    with closing(sqlite3.connect(own_server.database)) as store:
        store.executescript("UPDATE sessions SET options = '{'")
    admitted.goto(own_server.url)
    part(admitted, "sessions").locator("li", has_text="Damaged").get_by_role("link").click()
    button(admitted, "Delete").click()
    button(admitted, "Delete for good").click()
    expect(admitted.locator(".welcome")).to_be_visible()


def test_a_killed_server_is_reported_and_the_page_resumes(admitted, own_server):
    page = admitted
    feed(own_server, "pump", LINEAR_THEN_CHAOTIC[:1500])
    open_session(page, own_server, "pump")
    expect_drawn(page, "box", "curve")

    own_server.kill()
    expect(part(page, "status")).to_have_text("Disconnected")
    expect(part(page, "state")).to_have_text("Reconnecting")
    expect(button(page, "Run the demo")).to_be_disabled()
    expect_drawn(page, "box")

    own_server.start()
    feed(own_server, "pump", LINEAR_THEN_CHAOTIC[1500:])
    expect(part(page, "banner")).to_be_hidden()
    expect(tile(page, "Rows")).to_have_text("5,000")
    expect(part(page, "slider")).to_have_attribute("max", "9")
    expect(part(page, "events").locator("li")).to_have_text([re.compile("Became nonlinear")])


def test_a_link_that_dies_silently_behind_nginx_is_noticed(admitted, own_server, tmp_path):
    """Meanwhile the id goes to a new session, which must show nothing of the old one."""
    page = admitted
    feed(own_server, "pump", FREEZING)
    with (
        Relay(own_server.port) as relay,
        nginx(tmp_path, SimpleNamespace(address=relay.url.removeprefix("http://"))) as proxy,
    ):
        open_session(page, proxy, "pump")
        expect(tile(page, "Alarms")).to_have_text("1 open")
        expect_drawn(page, "box")

        relay.deaf = True  # nothing is closed, and nothing more is heard
        own_server.http.delete(path("pump"))
        feed(own_server, "pump", LINEAR_THEN_CHAOTIC[:900])
        expect(part(page, "state")).to_have_text("Reconnecting")
        expect(part(page, "status")).to_have_text("Disconnected")

        relay.deaf = False
        expect(tile(page, "Rows")).to_have_text("900")
        expect(tile(page, "Alarms")).to_have_text("None")
        expect(point_at(page, "ArrowLeft")).to_have_text("Sample 899")


def test_the_token_is_asked_for_and_stays_out_of_addresses(page, own_server):
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.on("websocket", lambda socket: addresses.append(socket.url))
    feed(own_server, "pump", LINEAR_THEN_CHAOTIC[:100])
    page.goto(f"{own_server.url}/#/sessions?id=pump")
    expect(page.get_by_label("Token")).to_be_focused()
    expect(page.get_by_text("refused that token")).to_be_hidden()
    page.keyboard.type("wrong\n")
    expect(page.get_by_text("refused that token")).to_be_visible()
    page.keyboard.type(f"{own_server.command('token', '--only', 'send')}\n")
    expect(page.get_by_text("may only send")).to_be_visible()
    page.keyboard.type(f"{TOKEN}\n")
    expect_drawn(page, "box")
    expect(page.get_by_role("main")).to_be_focused()
    page.reload()
    expect_drawn(page, "box")
    assert any("/watch" in address for address in addresses)
    assert not any("s3cret" in address for address in [*addresses, page.url])


@pytest.mark.parametrize(
    ("code", "said"), [("starting", "is starting"), ("store_unavailable", "The disk is full.")]
)
def test_a_server_that_is_not_ready_says_why_until_it_is(page, server, code, said):
    problem = {"status": 503, "code": code, "detail": "the disk is full"}
    page.route("**/readyz", lambda route: route.fulfill(status=503, json=problem))
    page.goto(server.url)
    demo = button(page.get_by_role("banner"), "Run the demo")
    expect(part(page, "banner")).to_contain_text(said)
    expect(demo).to_be_disabled()
    page.unroute("**/readyz")
    expect(demo).to_be_enabled()
    expect(part(page, "banner")).to_be_hidden()


def test_an_unknown_id_in_the_address_stays_text(page, server):
    page.goto(f"{server.url}/#/sessions?id=<img src=x>")
    expect(page.get_by_role("heading", name="No such session")).to_be_visible()
    expect(page.locator("main img")).to_have_count(0)
