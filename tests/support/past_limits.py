"""Tasks far above each limit. As a program, it tries them with limited memory and time, and prints the messages."""

import json
import os
import resource
import zipfile
from pathlib import Path

import numpy as np
from osgeo import gdal
from qgis.core import QgsProcessingContext, QgsProcessingException

from .files import TRANSFORM, box, point, write_raster, write_vector
from .qgis_host import Log, Runner, start_qgis
from .recipes import Workbench, definition, outputs

SPARE_BYTES, CPU_SECONDS = 2**30, 120
FAR = 10**9

# Each is tried through Processing's own check, and past it, since core must refuse too.
SETTINGS = {
    ("maximumlikelihood", "SMOOTHING"): 25,
    ("applymodel", "SMOOTHING"): 25,
    ("smoothprobabilities", "RADIUS"): 25,
    ("majorityfilter", "RADIUS"): 25,
    ("localstatistics", "RADIUS"): 50,
    ("purifysamples", "NEIGHBOURS"): 200,
    ("purifysamples", "EDGE"): 100,
    ("refinetraining", "ROUNDS"): 100,
    ("suggestsamples", "COUNT"): 10_000,
    ("samplesensitivity", "REPEATS"): 100,
    ("samplingdesign", "SIZE"): 200_000,
    ("sequentialsearch", "COUNT"): 100,
    ("randomforest", "TREES"): 2_000,
    ("randomforest", "MAX_DEPTH"): 200,
    ("neuralnetwork", "MAX_STEPS"): 1_000_000,
    ("svm", "MAX_SAMPLES"): 20_000,
    ("nearestneighbours", "MAX_SAMPLES"): 200_000,
    ("nearestneighbours", "NEIGHBOURS"): 200,
}
EVERYWHERE = {"INPUT": "vast.vrt", "TRAINING": "continents.gpkg"}
CASES = {
    "bands": ("maximumlikelihood", {"INPUT": "6000.vrt"}, "6,000 bands, and the limit is 2,000"),
    "stacked bands": ("stackbands", {"INPUT": ["2000.vrt", "200.vrt"]}, "2,200 bands, and the limit is 2,000"),
    "classes": ("maximumlikelihood", {"TRAINING": "3000.gpkg"}, "3,000 classes, and the limit is 1,000"),
    "reference classes": ("accuracy", {"REFERENCE": "3000.gpkg"}, "3,000 classes, and the limit is 1,000"),
    "classes to compare": ("comparemaps", dict.fromkeys(("CLASSIFIED", "REFERENCE"), "ids.vrt"), "over 1,000 values"),
    "classes to filter": ("majorityfilter", {"INPUT": "ids.vrt"}, "over 1,000 values"),
    "classes to merge": ("mergeclasses", {"INPUT": "ids.vrt", "MERGES": [1, 2]}, "over 1,000 values"),
    "classes to sample": ("samplingdesign", {"CLASSIFIED": "ids.vrt"}, "over 1,000 values"),
    "codes": ("maximumlikelihood", {"TRAINING": "codes.gpkg"}, "beyond ±2,147,483,647"),
    "merged codes": ("mergeclasses", {"MERGES": ["crop", 10**15]}, "beyond ±2,147,483,647"),
    "training pixels": ("maximumlikelihood", EVERYWHERE, "more than 55,555,555 pixels"),
    "pixels to vary": ("samplesensitivity", EVERYWHERE, "more than 55,555,555 pixels"),
    "model file": ("applymodel", {"MODEL": "huge.npz"}, "the limit is 1,024 MB"),
    "spectra": ("spectralangle", {"TRAINING": None, "SPECTRA": "library.csv"}, "the limit is 10,000"),
    "sizes": ("samplesensitivity", {"PERCENTAGES": ",".join(str(n / 100) for n in range(1, 9999))}, r"\b50\b"),
    "strata": (
        "samplesensitivity",
        {**EVERYWHERE, "TRAINING": None, "STRATA": "ids.vrt", "ZERO_FILL": False},
        "over 100 values",
    ),
    "reference pixels": (
        "samplesensitivity",
        {"INPUT": "vast.vrt", "REFERENCE": "continents.gpkg"},
        "the limit is 11,111,111",
    ),
    "points": ("samplingdesign", {"SIZE": None, "TARGET_ERROR": 1e-4}, "over 200,000 points"),
    "forest nodes": (
        "randomforest",
        {"INPUT": "noise.tif", "TRAINING": "halves.gpkg", "TREES": 2000},
        "the limit is 10,000,000",
    ),
    "layers": ("neuralnetwork", {"LAYERS": ",".join(["64"] * 1000)}, r"\b5\b"),
    "units": ("neuralnetwork", {"LAYERS": str(FAR)}, "1,024"),
    "machine classes": ("svm", {"TRAINING": "900.gpkg"}, "900 classes, .* at most 100"),
    "subsets": ("exhaustivesearch", {**EVERYWHERE, "INPUT": "200.vrt"}, "maximum likelihood is 2,000,000"),
    "slow subsets": ("exhaustivesearch", {**EVERYWHERE, "INPUT": "200.vrt", "CLASSIFIER": 1}, " is 5,000"),
    "distance subsets": ("maxmindistance", {**EVERYWHERE, "INPUT": "200.vrt"}, "is 100,000,000"),
    "search work": ("exhaustivesearch", {"INPUT": "20.vrt", "TRAINING": "counties.gpkg"}, "would take too long"),
    "covariances": ("sequentialsearch", {"INPUT": "2000.vrt", "TRAINING": "900.gpkg", "COUNT": 1}, "too large"),
}


def vast_raster(name, bands, corner=None):
    """Ten thousand million pixels, which are 0 but for those of `corner`."""
    dataset = gdal.GetDriverByName("VRT").Create(name, 10**5, 10**5, bands, gdal.GDT_UInt16)
    dataset.SetGeoTransform(TRANSFORM)
    dataset.SetProjection(gdal.Open("image.tif").GetProjection())
    for number in range(1, bands + 1):
        dataset.GetRasterBand(number).SetStatistics(0, 1, 0, 1)  # or QGIS works them out
    if corner:
        rects = "".join(f'<{side}Rect xOff="0" yOff="0" xSize="200" ySize="200"/>' for side in ("Src", "Dst"))
        source = f"<SimpleSource><SourceFilename>{Path(corner).resolve()}</SourceFilename>{rects}</SimpleSource>"
        dataset.GetRasterBand(1).SetMetadataItem("source_0", source, "new_vrt_sources")


def write_inputs():
    for bands in (20, 200, 2000, 6000):
        vast_raster(f"{bands}.vrt", bands)
    vast_raster("vast.vrt", 4)
    vast_raster("ids.vrt", 1, write_raster("ids.tif", np.arange(40_000, dtype=np.uint16).reshape(200, 200)))
    write_raster("noise.tif", np.random.default_rng(0).integers(1, 250, (2, 200, 200), np.uint8))
    for name, side in (("continents", 50_000), ("counties", 500), ("halves", 100)):
        write_vector(f"{name}.gpkg", [box(0, 0, side, side), box(side, 0, side, side)], **{"class": ["crop", "forest"]})
    for classes in (900, 3000):
        places = range(2 * classes)
        write_vector(f"{classes}.gpkg", [point(n % 90, n // 90) for n in places], **{"class": [n // 2 for n in places]})
    write_vector("codes.gpkg", [point(0, 0), point(1, 1)], **{"class": [1, 10**15]})
    Path("library.csv").write_text("class,b1,b2,b3,b4\n" + "a,1,2,3,4\nb,4,3,2,1\n" * 10_000)
    with zipfile.ZipFile("huge.npz", "w") as archive:
        archive.writestr("header.npy", b"")
        archive.writestr("means.npy", b"")
        archive.getinfo("means.npy").file_size = 2**40


def cap():
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + SPARE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)


def unchecked(key, **parameters):
    definition(key).create().run(parameters, QgsProcessingContext(), Log(), catchExceptions=False)


def attempt(name, run, bench, key, changes):
    folder = Path("out", name).resolve()
    changes = {each: located(value) for each, value in changes.items()}
    try:
        run(key, **{**bench.inputs(key), **changes}, **outputs(key, folder))
        message = "It ran."
    except QgsProcessingException as error:
        message = str(error)
    print(json.dumps([name, message, [path.name for path in folder.glob("*")]]), flush=True)


def located(value):
    if isinstance(value, list):
        return list(map(located, value))
    return os.path.abspath(value) if isinstance(value, str) and os.path.isfile(value) else value


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])  # each thread takes its share of the cap
    gdal.UseExceptions()
    _application, bench = start_qgis(Path("profile").resolve()), Workbench(Path.cwd())
    write_inputs()
    cap()
    for key, name in SETTINGS:
        attempt(f"{key} {name}", Runner(), bench, key, {name: FAR})
        attempt(f"{key} {name} unchecked", unchecked, bench, key, {name: FAR})
    for name, (key, changes, _) in CASES.items():
        attempt(name, Runner(), bench, key, changes)
    os._exit(0)  # QGIS can crash while Python takes it apart


if __name__ == "__main__":
    main()
