"""Headless Chromium that can reach only loopback."""

import os

from selenium import webdriver

from tests.support.programs import program


def browser(folder):
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium", "chromium")
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "no-proxy-server", "disable-dev-shm-usage"]
    flags += ["disable-background-networking", "disable-component-update", "disable-sync"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"user-data-dir={folder / 'chromium'}"]
    for flag in flags + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    return webdriver.Chrome(options, webdriver.ChromeService(program("chromedriver", "chromium-driver")))
