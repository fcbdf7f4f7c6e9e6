"""Chromium from PATH, driven by Playwright."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def browser():
    program = shutil.which("chromium")
    assert program, "These tests need chromium on PATH."
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=OFFLINE) as running:
        yield running


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1180, "height": 600}) as context:
        context.set_default_timeout(60_000)
        yield context.new_page()


@pytest.fixture(scope="session")
def pictures():
    (folder := Path(__file__).parents[2] / "build" / "screenshots").mkdir(parents=True, exist_ok=True)
    return folder


@pytest.fixture
def namespace(kubectl, request):
    """A name that reads well in a picture."""
    kubectl("create", "namespace", name := request.param)
    return name
