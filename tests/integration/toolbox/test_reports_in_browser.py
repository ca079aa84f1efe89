"""Every kind of report in a real browser, with names that would do harm if they did not stay text."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.recipes import ALGORITHMS, Workbench, definition, outputs

CLASSES = ("<script>alert(1)</script>", "=1+1 $x^$", 'a"b,c &amp; 水')
BANDS = ("<img src=//example.invalid/x>", "$\\frac$", "B&W", "_hidden")
QUIET = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-sync"]
QUIET += ["--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"]
INSPECTOR = """
<script>onload = () => {
document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
  const page = frame.contentDocument;
  return {
    charts: [...page.images].map(image => image.naturalWidth),
    loaded: frame.contentWindow.performance.getEntriesByType("resource").map(entry => entry.name),
    active: page.querySelectorAll("script, iframe, object, link, [href], [src]:not([src^='data:'])").length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    text: page.body.innerText,
  };
})); };</script>
"""
WITHOUT_CHARTS = {"localstatistics", "samplingdesign", "spectralindices"}
NAMES_IN_CHARTS_ALONE = {"samplesensitivity"}


def test_every_report(run, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("Chromium is not installed")
    bench = Workbench(tmp_path, CLASSES, band_names=BANDS)
    keys = [key for key in ALGORITHMS if definition(key).parameterDefinition("REPORT")]
    reports = [run(key, **bench.inputs(key), **outputs(key, tmp_path / key, report=True))["REPORT"] for key in keys]
    frames = "".join(f'<iframe width="1000" src="{Path(report).as_uri()}"></iframe>' for report in reports)
    (tmp_path / "all.html").write_text(f'<meta charset="utf-8">{frames}{INSPECTOR}')
    words = [browser, "--headless", *QUIET, "--allow-file-access-from-files", f"--user-data-dir={tmp_path / 'profile'}"]
    words += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    shown = subprocess.run(
        [*words, "--dump-dom", (tmp_path / "all.html").as_uri()],
        capture_output=True,
        text=True,
        check=True,
        timeout=120,
    )
    pages = json.loads(html.unescape(re.search("<body>(.*)</body>", shown.stdout, re.DOTALL)[1]))
    assert len(pages) == len(keys)
    for key, page in zip(keys, pages):
        assert (page["loaded"], page["active"], page["overflows"]) == ([], 0, False), key
        assert all(page["charts"]), key
        assert page["charts"] or key in WITHOUT_CHARTS, key
        assert any(name in page["text"] for name in CLASSES + BANDS) or key in NAMES_IN_CHARTS_ALONE, key
        assert not re.search(r"\bnan\b|\bNone\b(?! was)|np\.\w+\(", page["text"]), key
