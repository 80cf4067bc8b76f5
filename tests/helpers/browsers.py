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
