import shutil

import pytest

from auditor.report import render
from tests.report.builders import HOSTILE, named_everywhere
from tests.report.examples import full_report

pytestmark = pytest.mark.xdist_group("browser")
WIDTHS = {"desktop": 1360, "phone": 360}


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or pytest.skip("Chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def opened(browser, audited, width, folder):
    """The page, and all that it asked for or complained of. A blocked request is such a complaint."""
    file, seen = folder / "report.html", []
    file.write_bytes(render(audited, "html"))
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    page.on("request", lambda request: seen.append(request.url))
    page.on("console", lambda message: seen.append(message.text))
    page.goto(file.as_uri())
    return page, [entry for entry in seen if entry != file.as_uri() and not entry.startswith("data:")]


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


@pytest.mark.parametrize("width", WIDTHS.values(), ids=WIDTHS)
def test_the_page_is_offline_accessible_and_fits(browser, width, tmp_path):
    axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe()
    page, seen = opened(browser, full_report(), width, tmp_path)
    assert not seen
    assert not overflows(page)
    assert page.evaluate("document.images.length && [...document.images].every(image => image.naturalWidth)")
    assert (
        page.evaluate("[...document.links].filter(link => !document.getElementById(link.hash.slice(1)))")
        == []
    )
    violations = axe.run(page).response["violations"]
    assert [v["id"] for v in violations if v["impact"] in ("serious", "critical")] == []


def test_long_and_hostile_names_fit_a_phone(browser, tmp_path):
    page, seen = opened(browser, named_everywhere(HOSTILE + "W" * 120), WIDTHS["phone"], tmp_path)
    assert not seen
    assert not overflows(page)
