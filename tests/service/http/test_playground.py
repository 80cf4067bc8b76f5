"""The playground and /docs in Chromium, mounted in another app and behind a gateway."""

import asyncio
import json
import shutil
import socket
import sys
import threading

import httpx
import pytest
import uvicorn
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select
from starlette.responses import Response
from starlette.routing import Mount, Router

from fenlei import Classifier
from fenlei.http import Settings, create_app
from fenlei.http.errors import STATUS
from tests.helpers.browsers import emulating, left_edges, lowest_contrast, texts_of, type_into
from tests.helpers.paths import FORMAT_1, ROOT
from tests.helpers.servers import program, run, wait_for

KEY = "play-key"
TEXT = "😀 <script>document.title='ran'</script> it's \"$(touch ran)\" 👨‍👩‍👧 tasty soup\n酸菜鱼 \\"
DEMO = ROOT / "service/fenlei/demo/banking-en"


class Gateway:
    """Mounts the service at /mounted, and serves it at /proxy by stripping that, as proxies do."""

    def __init__(self, folder):
        self.folder = folder
        self.service = create_app(Settings(dir=folder, api_key=KEY, default_model="blend"))
        self.parent = Router([Mount("/mounted", self.service)])
        self.is_holding, self.own_reply = False, None

    async def __call__(self, scope, receive, send):
        app = self.parent
        if scope["path"].startswith("/proxy"):
            app, scope = self.service, scope | {"path": scope["path"][len("/proxy") :] or "/"}
        if scope["method"] == "POST":
            while self.is_holding:
                await asyncio.sleep(0.01)
            app = self.own_reply or app
        await app(scope, receive, send)


@pytest.fixture(scope="module")
def running_gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("playground")
    for model in (FORMAT_1 / "blend", FORMAT_1 / "multi-label", DEMO):
        shutil.copytree(model, folder / model.name)
    shutil.copytree(FORMAT_1 / "blend", folder / "doomed")
    eager = Classifier.load(FORMAT_1 / "blend", "cpu")
    eager.manifest.thresholds["device"] = 0.0
    eager.save(folder / "eager")
    gateway = Gateway(folder)
    config = uvicorn.Config(gateway, lifespan="off", ws="none", loop="asyncio", log_config=None)
    server = uvicorn.Server(config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        gateway.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield gateway
        server.should_exit = True
        thread.join()


@pytest.fixture
def gateway(running_gateway):
    yield running_gateway
    running_gateway.is_holding, running_gateway.own_reply = False, None


def text_of(page, element_id):
    return texts_of(page, f"#{element_id}")[0]


def is_busy(page):
    return page.find_element("id", "answer").get_attribute("aria-busy") != "false"


def settle(page):
    wait_for(lambda: not is_busy(page))


def enter(page, element_id, text):
    """Replace a box's contents and press Classify."""
    type_into(page, element_id, text)
    page.execute_script("document.getElementById('send').click()")
    settle(page)


def choose(page, element_id, value):
    Select(page.find_element("id", element_id)).select_by_value(value)
    settle(page)


def visit(browser, url):
    browser.get(url)
    settle(browser)
    assert "needs its key" in text_of(browser, "error")
    enter(browser, "key", KEY)
    enter(browser, "text", TEXT)
    assert text_of(browser, "verdict") == "food"
    return browser


@pytest.fixture
def page(browser, gateway):
    return visit(browser, f"{gateway.url}/proxy/")


@pytest.mark.parametrize("prefix", ["/proxy", "/mounted"])
def test_words_are_shaded_in_place_and_stay_text_under_any_prefix(browser, gateway, prefix):
    page = visit(browser, gateway.url + prefix)
    assert (page.title, text_of(page, "words")) == ("fenlei", TEXT)
    assert texts_of(page, "body script") == []
    assert {"😀", "soup", "script"} <= set(texts_of(page, "mark"))
    assert f"{gateway.url}{prefix}/attention" in text_of(page, "code")
    assert page.find_element("id", "words").value_of_css_property("white-space") == "pre-wrap"
    titles = "return [...document.querySelectorAll('mark')].map((each) => +each.title)"
    contributions = page.execute_script(titles)
    page.find_element("css selector", "[value=weight]").send_keys(Keys.SPACE)
    assert sum(page.execute_script(titles)) == pytest.approx(1, abs=0.15) != sum(contributions)
    enter(page, "text", "שלום soup עולם")
    first, second, third = left_edges(page, "#words", "שלום", "soup", "עולם")
    assert first > second > third


def test_another_label_is_explained_from_the_keyboard_in_chinese_on_a_phone(page):
    with emulating(page, 360):
        other = texts_of(page, ".bar bdi")[1]
        page.find_elements("class name", "bar")[1].send_keys(Keys.ENTER)
        wait_for(lambda: other in text_of(page, "legend"))
        assert page.switch_to.active_element.text.startswith(other)
        page.find_element("id", "language").send_keys(Keys.ENTER)
        assert text_of(page, "send") == "分类"
        assert page.execute_script("return document.documentElement.scrollWidth") <= 360


def test_the_copied_requests_run_with_nothing_installed_and_hold_no_key(page, tmp_path):
    runners = {
        "curl": ["sh", "-c"],
        "python": [sys.executable, "-I", "-S", "-c"],
        "javascript": [program("node"), "--input-type=module", "-e"],
    }
    for client, runner in runners.items():
        page.find_element("css selector", f"[value={client}]").click()
        code = text_of(page, "code")
        done = run(code, program=runner, cwd=tmp_path, FENLEI_API_KEY=KEY, no_proxy="*")
        assert "'food'" in done.stdout or json.loads(done.stdout)["label"] == "food", done.stderr
        assert KEY not in code and not list(tmp_path.iterdir())


def test_a_wrong_key_is_called_wrong_and_all_text_can_be_read_in_both_schemes(page):
    for key, error in ((KEY, ""), ("other", "This key is wrong"), ("密钥", "This key is wrong")):
        enter(page, "key", key)
        assert text_of(page, "error").partition(".")[0] == error
        for scheme in ("light", "dark"):
            with emulating(page, scheme=scheme):
                assert lowest_contrast(page) >= 4.5


def test_typing_replaces_the_example_and_an_empty_box_stays_empty(browser, gateway):
    gateway.parent.mount("/open", create_app(Settings(dir=DEMO)))
    browser.get(f"{gateway.url}/open/")
    wait_for(lambda: text_of(browser, "verdict") == "card_swallowed")
    box = browser.find_element("id", "text")
    ActionChains(browser).send_keys("pin").perform()
    assert box.get_property("value") == "pin"
    box.send_keys(Keys.BACKSPACE * 3)
    browser.find_element("id", "send").click()
    settle(browser)
    assert (box.get_property("value"), text_of(browser, "verdict")) == ("", "")
    assert text_of(browser, "status") == "Type a text to classify."


def test_an_open_request_shows_as_busy_with_its_own_code_and_times_out(page, gateway):
    gateway.is_holding = True
    type_into(page, "text", "late courier")
    assert is_busy(page) and text_of(page, "status") == "Classifying…"
    assert "late courier" in text_of(page, "code")
    answer = page.find_element("id", "answer")
    wait_for(lambda: float(answer.value_of_css_property("opacity")) < 0.5)
    gateway.is_holding = False
    settle(page)
    assert (text_of(page, "verdict"), text_of(page, "status")) == ("delivery", "")
    gateway.is_holding = True
    page.execute_script(
        "const { timeout } = AbortSignal; "
        "AbortSignal.timeout = (ms) => timeout.call(AbortSignal, ms / 100)"
    )
    enter(page, "text", "soup")
    assert "did not answer within 30 seconds" in text_of(page, "error")
    assert text_of(page, "verdict") == ""


def test_a_gateways_own_replies_are_named(page, gateway):
    for status, body, quoted in [
        (429, '{"message": "Rate limit exceeded"}', "Rate limit exceeded"),
        (502, '{"error": "Bad gateway"}', "Bad gateway"),
        (403, '{"error": {"code": 403, "message": "Denied"}}', "Denied"),
        (504, "<html><h1>Timeout</h1></html>", ""),
        (200, "null", ""),
    ]:
        gateway.own_reply = Response(body, status)
        enter(page, "text", "soup")
        assert f"status {status}, did not come from fenlei" in text_of(page, "error")
        assert quoted in text_of(page, "error") and text_of(page, "verdict") == ""


def test_the_bars_show_thresholds_and_any_label_can_be_explained(page):
    assert (text_of(page, "rule"), text_of(page, "stage")) == ("", "")
    choose(page, "model", "eager")
    assert (text_of(page, "verdict"), texts_of(page, ".bar bdi")[0]) == ("device", "food")
    (threshold,), (_, score) = texts_of(page, ".given small"), texts_of(page, ".given > span")
    assert float(threshold.removeprefix("threshold ")[:-1]) == 0 < float(score[:-1])
    assert "even if another scores higher" in text_of(page, "rule")
    choose(page, "model", "multi-label")
    enter(page, "text", "late courier tasty soup")
    assert texts_of(page, ".bar small") == ["threshold 30.0%"] * 3
    assert sorted(texts_of(page, ".bar.given bdi")) == ["delivery", "food"]
    assert text_of(page, "verdict") == ", ".join(texts_of(page, ".bar.given bdi"))
    choose(page, "model", "banking-en")
    assert len(texts_of(page, "#explain option")) == 77
    last = page.find_element("css selector", "#explain option:last-child").get_property("value")
    choose(page, "explain", last)
    assert texts_of(page, ".bar bdi")[5:] == [last] and last in text_of(page, "legend")


def test_a_removed_model_is_named_and_not_replaced(page, gateway):
    choose(page, "model", "doomed")
    shutil.rmtree(gateway.folder / "doomed")
    headers = {"authorization": f"Bearer {KEY}"}
    with httpx.Client(base_url=gateway.url, headers=headers, trust_env=False) as client:
        wait_for(lambda: "doomed" not in client.get("/proxy/models").text)
    type_into(page, "text", "soup")
    for _ in ("typing", "pressing Classify"):
        settle(page)
        assert "doomed\u2069 is no longer served" in text_of(page, "error")
        assert page.find_element("id", "model").get_property("value") == "doomed"
        enter(page, "text", "soup")
    choose(page, "model", "blend")
    assert (text_of(page, "verdict"), text_of(page, "error")) == ("food", "")


def test_docs_load_and_send_requests_under_a_prefix_with_no_other_host(browser, gateway):
    browser.get(f"{gateway.url}/proxy/docs#/default/ready")
    for button in (".try-out__btn", ".execute"):
        wait_for(lambda button=button: browser.find_elements("css selector", button))[0].click()
    assert '"ready"' in wait_for(lambda: texts_of(browser, ".live-responses-table pre"))[0]
    browser.find_element("css selector", "#operations-default-classify button").click()
    rows = "#operations-default-classify .response:not([data-code='200'])"
    examples = wait_for(lambda: texts_of(browser, f"{rows} pre.example"))
    statuses = [str(STATUS[json.loads(each)["error"]["code"]]) for each in examples]
    assert statuses == texts_of(browser, f"{rows} .response-col_status") and len(statuses) == 9
    assert texts_of(browser, ".errors-wrapper") == []
    sources = "return performance.getEntriesByType('resource').map((each) => each.name)"
    assert all(each.startswith(f"{gateway.url}/proxy/") for each in browser.execute_script(sources))
