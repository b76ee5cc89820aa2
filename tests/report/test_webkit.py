"""One reader's way through the report in WebKit, the engine of Safari."""

import shutil
import subprocess

import pytest

from tests.report.pages import full_page


@pytest.fixture
def webkit(monkeypatch):
    """Debian's webkit2gtk-driver, which needs a display and so gets one from xvfb."""
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("WebKitWebDriver") and shutil.which("Xvfb")):
        pytest.skip("WebKitWebDriver or Xvfb is not on PATH")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1400x900x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as display:
        try:
            monkeypatch.setenv("DISPLAY", f":{display.stdout.readline().strip()}")
            monkeypatch.setenv("WEBKIT_DISABLE_COMPOSITING_MODE", "1")
            service = webdriver.WebKitGTKService(shutil.which("WebKitWebDriver"))
            with webdriver.WebKitGTK(
                options=webdriver.WebKitGTKOptions(), service=service
            ) as driver:
                driver.set_window_size(1366, 800)
                yield driver
        finally:
            display.terminate()


def test_a_reader_searches_goes_back_renames_and_marks(webkit, tmp_path):
    from selenium.webdriver import Keys
    from selenium.webdriver.support.wait import WebDriverWait

    def one(selector):
        return webkit.find_element("css selector", selector)

    def texts(selector):
        return [
            element.get_property("textContent")
            for element in webkit.find_elements("css selector", selector)
        ]

    (tmp_path / "report.html").write_text(full_page(), encoding="utf-8")
    webkit.get((tmp_path / "report.html").as_uri())
    assert one("#documents").rect["x"] > one("#words").rect["x"] > one("#map").rect["x"]
    assert len(one("#dates polygon").get_attribute("points").split()) == 8
    one("#trends-tab").click()
    one("#trend-2").click()
    one("#search").send_keys("ferry")
    assert (texts("#topic-name"), texts("#documents mark")) == (["Topic 0"], ["ferry"])
    webkit.execute_script("history.back()")
    WebDriverWait(webkit, 30).until(lambda _: texts("#topic-name") == ["Topic 2"])

    one("#name").send_keys(" service", Keys.ENTER, " oops", Keys.ESCAPE)
    assert texts("#option-2 .label") == ["jury service"]
    one("#drop").click()
    one("#tree-tab").click()
    assert "drop" in texts("#tree [aria-selected=true] .badge")
    assert (one("#tree").aria_role, one("#tree").accessible_name) == ("tree", "Topics in branches")
    assert texts("#download-edits") == ["Download edits (2)"]
