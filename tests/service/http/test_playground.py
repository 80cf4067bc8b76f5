import json
import shutil
import sys

import pytest
from selenium.webdriver import Keys

from tests.helpers.browsers import texts_of, type_into
from tests.helpers.servers import program, run, serving, wait_for

KEY = "play-key"
TEXT = "😀 <script>document.title='ran'</script> it's \"$(touch ran)\" 👨‍👩‍👧 tasty soup\n酸菜鱼 \\"


@pytest.fixture(scope="module")
def locked(models_folder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("playground")
    for name in ("blend", "iablstm"):
        shutil.copytree(models_folder / name, folder / name)
    with serving(folder, FENLEI_API_KEY=KEY) as server:
        yield server


@pytest.fixture
def page(browser, locked):
    browser.get(f"http://127.0.0.1:{locked.port}/")
    wait_for(lambda: "needs its key" in texts_of(browser, "#error")[0])
    browser.find_element("id", "key").send_keys(KEY, Keys.ENTER)
    wait_for(lambda: texts_of(browser, "option") == ["blend", "iablstm"])
    type_into(browser, "text", TEXT)
    wait_for(lambda: texts_of(browser, "#verdict") == ["food"])
    return browser


def test_words_are_shaded_in_place_and_stay_text(page):
    assert (page.title, texts_of(page, "#words"), len(texts_of(page, "script"))) == (
        "fenlei",
        [TEXT],
        1,
    )
    assert {"😀", "soup", "script"} <= set(texts_of(page, "mark"))
    titles = "return [...document.querySelectorAll('mark')].map((each) => +each.title)"
    contributions = page.execute_script(titles)
    page.find_element("css selector", "[value=weight]").send_keys(Keys.SPACE)
    assert sum(page.execute_script(titles)) == pytest.approx(1, abs=0.15) != sum(contributions)
    sources = page.execute_script(
        "return performance.getEntriesByType('resource').map((each) => each.name)"
    )
    assert all(each.startswith("http://127.0.0.1:") for each in sources)


def test_another_label_is_explained_from_the_keyboard_in_chinese_on_a_phone(page):
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": True}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    other = texts_of(page, ".bar span:first-child")[1]
    page.find_elements("class name", "bar")[1].send_keys(Keys.ENTER)
    wait_for(lambda: other in texts_of(page, "#legend")[0])
    assert page.switch_to.active_element.text.startswith(other)
    page.find_element("id", "language").send_keys(Keys.ENTER)
    assert texts_of(page, "#send") == ["分类"]
    assert page.execute_script("return document.documentElement.scrollWidth") <= 360
    page.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


@pytest.mark.parametrize("client", ["curl", "javascript", "python"])
def test_the_copied_request_runs_and_holds_no_key(page, client, tmp_path):
    page.find_element("css selector", f"[value={client}]").click()
    (code,) = texts_of(page, "#code")
    runner = {"curl": ["sh", "-c"], "python": [sys.executable, "-c"]}.get(client) or [
        program("node"),
        "--input-type=module",
        "-e",
    ]
    done = run(code, program=runner, cwd=tmp_path, FENLEI_API_KEY=KEY, no_proxy="*")
    assert "'food'" in done.stdout or json.loads(done.stdout)["label"] == "food", done.stderr
    assert KEY not in code and not list(tmp_path.iterdir())
