"""Importing a product, beside gdal_translate. The products have no clouds, so every pixel is decoded."""

from __future__ import annotations

import math
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from harness import SHARED, Bench, Case, Contender, warmed
from osgeo import gdal

METADATA = SHARED / "data" / "products"
# The default bands, each with its pixel size and its number in the scene.
MSI = {"B02": (10, 2), "B03": (10, 3), "B04": (10, 4), "B05": (20, 5), "B06": (20, 6), "B07": (20, 7), "B08": (10, 8)}
MSI.update({"B8A": (20, 9), "B11": (20, 11), "B12": (20, 12)})
TILES = {10: 1024, 20: 640}  # as in ESA's files
OLI = {f"SR_B{number}": source for number, source in zip(range(2, 8), (2, 3, 4, 9, 11, 12))}
LEFT, TOP = 499_980, 5_000_040
# What Thematica writes.
OPTIONS = ["TILED=YES", "INTERLEAVE=BAND", "COMPRESS=DEFLATE", "ZLEVEL=1", "PREDICTOR=2", "NUM_THREADS=ALL_CPUS"]
OPTIONS.append("BIGTIFF=IF_SAFER")
SMALL = 700


def cases(bench: Bench) -> Iterator[Case]:
    products: list[tuple[str, Callable[..., tuple[Path, list[str]]], int]] = [
        ("Sentinel-2 Level-2A zip", sentinel2, 10980),
        ("Sentinel-2 Level-2A deflated zip", deflated, 10980),
        ("Landsat Level-2 tar", landsat, 7800),
    ]
    for title, make, wanted in products:
        side = bench.side(wanted) // 2 * 2
        for part, share, compress in (("a", 1, True), ("a tenth of a", 0.1, True), ("a", 1, False)):
            if compress or make is not deflated:
                name = f"Import {part} {title}, side {side}{'' if compress else ', uncompressed output'}"
                yield Case(name, partial(contenders, bench, make, side, share, compress))
        if make is not deflated and side > SMALL:
            yield Case(f"Import a {title}, side {SMALL}", partial(contenders, bench, make, SMALL, 1, True))


def contenders(
    bench: Bench, make: Callable[..., tuple[Path, list[str]]], side: int, share: float, compress: bool
) -> list[Contender]:
    """gdal_translate copies the same bands to the same grid from a ready VRT, and masks no clouds."""
    archive, files = make(bench, side)
    stack, output = bench.scratch / "bands.vrt", bench.scratch / "image.tif"
    size = gdal.BuildVRT(str(stack), files, separate=True, resolution="highest").GetGeoTransform()[1]
    length = round(side * math.sqrt(share))
    start = (side - length) // 2
    left, top = LEFT + start * size, TOP - start * size
    extent = left, top - length * size, left + length * size, top
    in_qgis = f"{extent[0]},{extent[2]},{extent[1]},{extent[3]} [EPSG:32633]"
    peer = ["gdal_translate", "-q", "-srcwin", start, start, length, length, stack, bench.scratch / "peer.tif"]
    options = [word for option in OPTIONS for word in ("-co", option)] if compress else []  # else its defaults
    return [
        bench.process("importproduct", INPUT=warmed(archive), EXTENT=in_qgis, COMPRESS=compress, OUTPUT=output),
        bench.core("import_product", archive, output, extent=extent, compress=compress),
        Contender("gdal_translate", [*peer, *options], is_peer=True),
    ]


def sentinel2(bench: Bench, side: int) -> tuple[Path, list[str]]:
    """Real metadata, with band files from the benchmark's scene."""
    source = next(METADATA.glob("sentinel2/*MSIL2A*N0400*.SAFE"))
    archive, root = bench.folder / f"sentinel2-{side}.zip", bench.scratch / source.name
    listed = re.findall(r"<IMAGE_FILE>(.*?)<", (source / "MTD_MSIL2A.xml").read_text())
    bands = {**MSI, "SCL": (20, 1)}
    names = {band: next(f"{n}.jp2" for n in listed if n.endswith(f"{band}_{bands[band][0]}m")) for band in bands}
    if not archive.exists():
        for band, (size, number) in bands.items():
            options = f"-of JP2OpenJPEG -co REVERSIBLE=YES -co QUALITY=100 -outsize {100 * 10 // size}% 0"
            options += f" -co BLOCKXSIZE={TILES[size]} -co BLOCKYSIZE={TILES[size]}"
            options += " -ot Byte -scale 0 1 4 4" if band == "SCL" else ""
            _write_band(bench, side, 10, number, root / names[band], options)
        shutil.copyfile(source / "MTD_MSIL2A.xml", root / "MTD_MSIL2A.xml")
        with zipfile.ZipFile(bench.scratch / "product.zip", "w") as target:
            for path in root.rglob("*.*"):
                target.write(path, path.relative_to(bench.scratch))
        shutil.move(bench.scratch / "product.zip", archive)
        shutil.rmtree(root)
    return archive, [f"/vsizip/{archive}/{root.name}/{names[band]}" for band in MSI]


def deflated(bench: Bench, side: int) -> tuple[Path, list[str]]:
    """The same product in a zip that compresses its files, as a user's own zip program does."""
    stored, files = sentinel2(bench, side)
    archive = stored.with_name(f"deflated-{stored.name}")
    if not archive.exists():
        with zipfile.ZipFile(stored) as source, zipfile.ZipFile(bench.scratch / "product.zip", "w") as target:
            for name in source.namelist():
                target.writestr(name, source.read(name), zipfile.ZIP_DEFLATED)
        shutil.move(bench.scratch / "product.zip", archive)
    return archive, [file.replace(str(stored), str(archive)) for file in files]


def landsat(bench: Bench, side: int) -> tuple[Path, list[str]]:
    source = next(METADATA.glob("landsat/LC08_L2SP_098084*"))
    archive, root = bench.folder / f"landsat-{side}.tar", bench.scratch / source.name
    if not archive.exists():
        for band, number in {**OLI, "QA_PIXEL": 1}.items():
            options = "-co TILED=YES -co COMPRESS=DEFLATE -co PREDICTOR=2"
            options += " -scale 0 1 21824 21824" if band == "QA_PIXEL" else ""
            _write_band(bench, side, 30, number, root / f"{root.name}_{band}.TIF", options)
        shutil.copyfile(source / f"{root.name}_MTL.txt", root / f"{root.name}_MTL.txt")
        shutil.move(shutil.make_archive(str(bench.scratch / "product"), "tar", root), archive)
        shutil.rmtree(root)
    return archive, [f"/vsitar/{archive}/{root.name}_{band}.TIF" for band in OLI]


def _write_band(bench: Bench, side: int, size: int, number: int, path: Path, options: str) -> None:
    gdal.UseExceptions()
    path.parent.mkdir(parents=True, exist_ok=True)
    place = f"-a_srs EPSG:32633 -a_ullr {LEFT} {TOP} {LEFT + side * size} {TOP - side * size} -a_nodata none"
    gdal.Translate(
        str(path), str(bench.scene("sentinel", side) / "image.tif"), options=f"-b {number} {place} {options}"
    )
    Path(f"{path}.aux.xml").unlink(missing_ok=True)
