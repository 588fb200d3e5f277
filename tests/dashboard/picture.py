"""Takes the README's picture from a run of the demo: `python -m tests.dashboard.picture`."""

from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import expect

from tests.dashboard.browser import chromium
from tests.dashboard.screen import button, part, region
from tests.server import Server

PICTURE = Path(__file__).parents[2] / "docs/images/dashboard.png"


def main():
    with TemporaryDirectory() as folder, Server(folder) as server, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        page.goto(server.url)
        button(page.get_by_role("main"), "Run the demo").click()
        expect(part(page, "alarms")).to_contain_text("Became nonlinear", timeout=60_000)
        page.get_by_label("Your name").fill("Kim")
        button(part(page, "alarms").locator("li", has_text="Stuck"), "Acknowledge").click()
        button(page, "Dismiss").click()
        expect(region(page, "Handled")).to_contain_text("Kim", timeout=10_000)
        page.mouse.move(0, 0)
        shot = Image.open(BytesIO(page.screenshot(full_page=True))).convert("RGB")
    shot.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=3).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
