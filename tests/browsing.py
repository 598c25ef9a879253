"""Fixtures for the two pages: headless Chromium, and a stored model, which takes no training."""

import shutil
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    assert program, "Install Chromium or Chrome to test the pages."
    expect.set_options(timeout=60_000)  # A busy machine is no failure.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def tabs(browser):
    """A browser window. A script's error fails the test, and so does anything that a page was not allowed to load."""
    faults = []
    with browser.new_context() as window:
        window.on("weberror", lambda fault: faults.append(fault.error))
        window.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        yield window
    assert not faults


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(Path(__file__).with_name("stored") / "format-1.tar.xz", folder, filter="data")
    return folder


def download(page, button, folder):
    with page.expect_download() as started:
        page.get_by_role("button", name=button).click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path


def torch_free(*arguments):
    """The command, in a Python that has only what `make install-predict` installs."""
    absent = ["torch", "lightning", "mlflow", "optuna", "sklearn", "matplotlib", "pyarrow", "av", "scipy"]
    program = f"import sys; sys.modules |= dict.fromkeys({absent}); from mozzie.cli import main; main()"
    return [sys.executable, "-c", program, *arguments]
