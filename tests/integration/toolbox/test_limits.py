"""Each stated limit is refused clearly, with nothing written, by a process with little memory or time to spare."""

import json
import os
import re
import subprocess
import sys

import pytest
from support.past_limits import CASES, SETTINGS
from support.scenes import ROOT

from thematica.core.runtime import limits


@pytest.fixture(scope="module")
def refusal(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the caps are Linux's")
    folder = tmp_path_factory.mktemp("limits")
    (folder / "thematica").symlink_to(ROOT)
    path = os.pathsep.join([str(folder), str(ROOT / "tests"), *sys.path])
    words, environment = [sys.executable, "-m", "support.past_limits"], {**os.environ, "PYTHONPATH": path}
    done = subprocess.run(words, cwd=folder, env=environment, capture_output=True, text=True, check=False)
    found = {name: rest for name, *rest in map(json.loads, re.findall(r'^\[".*', done.stdout, re.MULTILINE))}

    def message(name):
        assert name in found, f"It ended with {done.returncode} after {list(found)[-1:]}: {done.stderr[-2000:]}"
        text, written = found[name]
        assert not written
        assert "Traceback" not in text
        return text

    return message


@pytest.mark.parametrize(("key", "name"), SETTINGS)
def test_a_setting_past_its_limit(key, name, refusal):
    for route in ("", " unchecked"):
        assert re.search(rf"\b{SETTINGS[key, name]:,}\b(?!,\d)", refusal(f"{key} {name}{route}"))


@pytest.mark.parametrize("name", CASES)
def test_work_past_a_limit(name, refusal):
    assert re.search(CASES[name][2], refusal(name))


def test_the_manual_gives_the_shared_limits():
    page = (ROOT / "docs" / "limits.md").read_text(encoding="utf-8")
    assert f"| Bands in use | {limits.MAX_BANDS:,} |" in page
    assert f"| Classes | {limits.MAX_CLASSES:,}, with codes within ±{limits.MAX_CLASS_CODE:,} |" in page
    assert f"| Training pixels | {limits.MAX_TRAINING_VALUES / 10**6:g} million / " in page
    assert f"| Model file | {limits.MAX_MODEL_BYTES / 2**30:g} GB " in page
