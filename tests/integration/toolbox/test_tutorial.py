"""The scene in the zip gives the figures that the tutorial quotes."""

import shutil
import subprocess
import sys

from support.scenes import ROOT


def test_the_tutorials_figures(run, tmp_path):
    subprocess.run([sys.executable, ROOT / "scripts" / "build_zip.py", tmp_path], check=True)
    shutil.unpack_archive(*tmp_path.glob("*.zip"), tmp_path)
    sample, text = tmp_path / "thematica" / "sample", (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    training = {"INPUT": sample / "synthetic.tif", "TRAINING": sample / "synthetic_training.gpkg"}
    for radius, words in ((3, "the accuracy is"), (0, "correct at")):
        output = tmp_path / f"{radius}.tif"
        run("maximumlikelihood", **training, CLASS_FIELD="class", SMOOTHING=radius, OUTPUT=output)
        reference = {"CLASSIFIED": output, "REFERENCE": sample / "synthetic_reference.gpkg", "REFERENCE_FIELD": "class"}
        assert f"{words} {run('accuracy', **reference)['OVERALL_ACCURACY']:.2%}" in text
        assert not run.log.warned
    run("areaestimate", **reference, REPORT=tmp_path / "areas.html")
    for figure in ("1,350", "1,536", "1,242 to 1,892"):
        assert f" {figure} ha" in text
        assert f">{figure}<" in (tmp_path / "areas.html").read_text(encoding="utf-8").replace("\N{NO-BREAK SPACE}", " ")
