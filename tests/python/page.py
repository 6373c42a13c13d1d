"""Open a report's page in Chromium, in a wide and a narrow window, and print what it shows as one line of JSON each.

Usage: page.py FILE. It leaves screenshots beside the file.
"""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

FILE = Path(sys.argv[1]).resolve()

with sync_playwright() as playwright:
    browser = playwright.chromium.launch(
        executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
    )
    for width in (1280, 380):
        page, trouble = browser.new_page(viewport={"width": width, "height": 900}), []
        page.on(
            "request", lambda request, trouble=trouble: request.url.startswith("file:") or trouble.append(request.url)
        )
        page.on("pageerror", lambda error, trouble=trouble: trouble.append(str(error)))
        page.goto(FILE.as_uri())
        page.screenshot(path=FILE.with_name(f"page-{width}.png"), full_page=True)
        orders = []
        for _ in range(2):
            page.locator("table", has_text="Launch to start").get_by_role("button", name="Calls").click()
            orders.append(page.locator("table", has_text="Launch to start").locator("td:first-child").all_inner_texts())
        overflow = page.evaluate("document.documentElement.scrollWidth - innerWidth")
        counts = {name: page.locator(name).count() for name in ("svg", ".bar", ".spread", "script", "img")}
        print(
            json.dumps(
                {
                    "trouble": trouble,
                    "orders": orders,
                    "overflow": overflow,
                    "counts": counts,
                    "text": page.inner_text("body"),
                }
            )
        )
