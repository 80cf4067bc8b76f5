"""A real, headless Chromium."""

import os
from contextlib import contextmanager

from selenium import webdriver

from tests.helpers.servers import program

QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --lang=en"
)


@contextmanager
def open_browser(profile):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (*QUIET.split(), f"--user-data-dir={profile}", *["--no-sandbox"] * is_root):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver"))) as browser:
        browser.set_window_size(1100, 800)
        yield browser


def texts_of(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((each) => each.textContent)"
    return browser.execute_script(script, selector)


def type_into(browser, element_id, text):
    """As an input method does, since the driver's keys cannot type emoji."""
    browser.execute_script(
        "const box = document.getElementById(arguments[0]); box.focus(); box.select()", element_id
    )
    browser.execute_cdp_cmd("Input.insertText", {"text": text})


@contextmanager
def emulating(browser, width=1100, medium="screen", scheme="light"):
    size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": medium, "features": features})
    try:
        yield
    finally:
        browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "", "features": []})
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})


def left_edges(browser, selector, *words):
    """Where each word is drawn, in the first element that matches and holds them all."""
    script = """
        const [selector, words] = arguments;
        const holder = [...document.querySelectorAll(selector)]
          .find((each) => words.every((word) => each.textContent.includes(word)));
        return words.map((word) => {
          const nodes = document.createTreeWalker(holder, NodeFilter.SHOW_TEXT);
          let at = holder.textContent.indexOf(word);
          while (at >= nodes.nextNode().length) at -= nodes.currentNode.length;
          const letter = new Range();
          letter.setStart(nodes.currentNode, at);
          letter.setEnd(nodes.currentNode, at + 1);
          return letter.getBoundingClientRect().left;
        });
    """
    return browser.execute_script(script, selector, words)


def lowest_contrast(browser):
    """The lowest contrast ratio, as WCAG defines it, between any shown text and its background."""
    script = """
        const parse = (colour) => colour.match(/[\\d.]+/g).map(Number);
        const behind = (element) => {
          if (!element) return [255, 255, 255];
          const own = parse(getComputedStyle(element).backgroundColor), alpha = own[3] ?? 1;
          return behind(element.parentElement).map((c, at) => alpha * own[at] + (1 - alpha) * c);
        };
        const linear = (c) => (c <= 10 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4);
        const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b);
        const hasText = (each) =>
          [...each.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
        const shown = [...document.querySelectorAll("body *")]
          .filter((each) => each.offsetWidth && hasText(each));
        return Math.min(...shown.map((each) => {
          const pair = [parse(getComputedStyle(each).color), behind(each)].map(light);
          return (Math.max(...pair) + 0.05) / (Math.min(...pair) + 0.05);
        }));
    """
    return browser.execute_script(script)
