import urllib.error
import urllib.request

import pytest
from playwright.sync_api import expect

from tests.browser.lab import CHROMIUM, jupyter, lesson_page
from tests.needs import need


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with jupyter(tmp_path_factory.mktemp("lab")) as address:
        yield address


@pytest.fixture(scope="module")
def page(address):
    need(CHROMIUM, "Chromium is not on PATH; install it, or name it in $CHROMIUM")
    with lesson_page(address) as page:
        yield page


def test_start_opens_lesson_00_behind_a_token(address):
    assert "/lab/tree/00_start_here.ipynb?token=" in address
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="403"):
        direct.open(address.split("/lab/")[0] + "/api/contents")


def test_a_key_press_on_a_slider_changes_picture_and_caption(page):
    explorer = page.locator(".widget-vbox").first
    picture = explorer.locator("img")
    expect(explorer).to_contain_text("int3")
    before, source = picture.screenshot(), picture.get_attribute("src")
    explorer.locator(".noUi-handle").first.press("ArrowRight")
    expect(explorer).to_contain_text("int4")
    expect(picture).not_to_have_attribute("src", source)
    assert picture.screenshot() != before


def test_a_number_can_be_typed_into_a_slider(page):
    explorer = page.locator(".widget-vbox").first
    explorer.locator(".widget-readout").first.fill("7")
    page.keyboard.press("Enter")
    expect(explorer).to_contain_text("int7")


def test_a_burst_of_moves_ends_on_the_last_and_skips_stale_ones(page):
    explorer = page.locator(".widget-vbox").last
    explorer.get_by_label("one scale per").select_option("channel")
    expect(explorer).to_contain_text("clip=1.0")
    explorer.evaluate("""box => {
        window.pictures = 0;
        new MutationObserver(changes => window.pictures += changes.length)
            .observe(box.querySelector("img"), {attributeFilter: ["src"]});
        const handle = box.querySelectorAll(".noUi-handle")[1];
        for (let i = 0; i < 60; i++)
            handle.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowLeft"}));
    }""")
    expect(explorer).to_contain_text("clip=0.4)")
    assert 0 < page.evaluate("window.pictures") < 30
