"""Open a report's page in Chromium, in a wide and a narrow window, and print what it shows as one line of JSON each.

Usage: page.py FILE. It leaves screenshots beside the file.
"""

import json
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

FILE = Path(sys.argv[1]).resolve()
COUNTED = (".spread", "script", "img", "#roofline circle", ".one-kernel", "#ranks .bar", "#flames b")
MEASURES = """({
    overflow: document.documentElement.scrollWidth - innerWidth,
    dead_links: [...document.links].map(link => link.hash).filter(hash => !document.querySelector(hash)),
    hidden_focus: !document.activeElement.checkVisibility({opacityProperty: true}),
    first_error: Math.round(document.querySelector("#errors")?.getBoundingClientRect().top ?? 0),
    most_rows: Math.max(...[...document.querySelectorAll("table")].map(table => table.tBodies[0].rows.length)),
})"""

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
        page.keyboard.press("Tab")
        seen, kernels, orders = page.evaluate(MEASURES), page.locator("table", has_text="Launch to start"), []
        for _ in range(2 * kernels.count()):
            kernels.get_by_role("button", name="Calls").click()
            orders.append(kernels.locator("td:first-child").all_inner_texts())
        seen |= {
            "trouble": trouble,
            "orders": orders,
            "counts": {name: page.locator(name).count() for name in COUNTED},
            "sections": page.locator("h2").all_inner_texts(),
            "text": page.inner_text("body"),
        }
        print(json.dumps(seen))
