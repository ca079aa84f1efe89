"""Store a model of every method in the current format, with its result. Run it through scripts/in-env.

The tests check that every later release maps with these files identically. Once a release has written a format,
never replace its files: this script only adds those that are missing.
"""

from __future__ import annotations

import dataclasses
import importlib
import shutil
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
STORED = ROOT / "tests" / "stored_models"


def main(folder: Path) -> None:
    (folder / "thematica").symlink_to(ROOT)
    sys.path[:0] = [str(folder), str(ROOT / "tests")]
    core = importlib.import_module("thematica.core")
    scene = importlib.import_module("support.scenes").small_scene(folder)
    target = STORED / f"v{core.Model.version}"
    target.mkdir(exist_ok=True)
    # Format 1 has variants with other settings, and every format keeps them.
    methods = {name: kind() for name, kind in core.classifier_types().items()}
    methods.update({path.stem: dataclasses.replace(core.load_model(path).method) for path in STORED.glob("v1/*.npz")})
    methods.update(spatial=core.SpatialClassifier(), autoclassify_by_pixel=core.AutoClassifier(spatial_features=False))
    methods.update(kmeans=core.KMeans())
    for name, method in methods.items():
        model, result = target / f"{name}.npz", folder / "result.tif"
        if model.exists():
            continue
        if isinstance(method, core.KMeans):
            core.cluster_image(scene.image, result, training=scene.training, class_field=scene.field, model=model)
        elif isinstance(method, core.Classifier):
            core.classify(*scene.arguments, result, method, model=model)
        elif isinstance(method, core.FisherTransform):
            core.fisher_transform(*scene.arguments, result, count=method.count, model=model)
        else:
            core.principal_components(scene.image, result, count=method.count, model=model)
        core.apply_model(STORED / "image.tif", model, result)
        shutil.copy(result, model.with_suffix(".tif"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
