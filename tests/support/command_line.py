"""The real qgis_process program, with a profile of its own."""

import json
import os
import shutil
import subprocess
import sys

import pytest


class QgisProcess:
    def __init__(self, plugins):
        """`plugins` is the folder that holds the plugin's folder."""
        pytest.importorskip("qgis.core", reason="QGIS is not installed")
        # Debian's wrapper script passes an option that its own QGIS lacks.
        beside_python = os.path.dirname(sys.executable)
        self.program = shutil.which("qgis_process.bin", path=beside_python) or shutil.which("qgis_process")
        if not self.program:
            pytest.skip("qgis_process is not installed")
        self.folder = plugins
        profile = str(plugins / ".profile")
        self.environment = {**os.environ, "QGIS_PLUGINPATH": str(plugins), "QGIS_CUSTOM_CONFIG_PATH": profile}
        self.command("plugins", "enable", "thematica")

    def command(self, *words):
        words = [self.program, *map(str, words)]
        return subprocess.run(words, env=self.environment, cwd=self.folder, capture_output=True, text=True, check=False)

    def attempt(self, algorithm, **parameters):
        """`algorithm` is an id, or the path of a model."""
        name = algorithm if str(algorithm).endswith(".model3") else f"thematica:{algorithm}"
        lists = {key: value if isinstance(value, (list, tuple)) else [value] for key, value in parameters.items()}
        return self.command("run", name, "--json", "--", *(f"{key}={each}" for key in lists for each in lists[key]))

    def __call__(self, algorithm, **parameters):
        done = self.attempt(algorithm, **parameters)
        assert done.returncode == 0, done.stderr + done.stdout
        return json.loads(done.stdout)["results"]
