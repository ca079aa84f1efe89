"""Vector files as users save them give the same result in core and in Processing, or a clear refusal."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from osgeo import gdal, ogr, osr
from support import oracles
from support.files import TRANSFORM, UTM, box, read, reference, write_raster, write_vector
from support.scenes import BOXES, NAMES

from thematica import core
from thematica.core.data.labels import clean_label, clean_labels
from thematica.core.data.legend import ClassStyle, Legend
from thematica.core.data.tables import spreadsheet_safe
from thematica.core.io.raster.maps import read_legend

pytestmark = pytest.mark.filterwarnings("ignore::thematica.core.ThematicaWarning")

POLYGONS = [box(*each) for each in BOXES]
LABELS = np.repeat(NAMES, 3).tolist()
CODES = np.arange(60, dtype=np.uint8).reshape(6, 10) % 3 + 1  # neighbours differ, so a shifted point is wrong
PLACES = [(*gdal.ApplyGeoTransform(TRANSFORM, x + 0.55, y + 0.55), int(code)) for (y, x), code in np.ndenumerate(CODES)]


class Core:
    error = core.InputError

    def __init__(self, folder):
        self.output = folder / "map.tif"

    def classify(self, image, training, field="class"):
        core.classify(image, training, field, self.output)
        return read(self.output)

    def accuracy(self, classified, points, field="class"):
        result = core.assess_accuracy(classified, points, field)
        return result.overall.value, result.matrix.total

    def split(self, training, *outputs):
        core.split_samples(training, "class", *outputs)


class Processing(Core):
    def __init__(self, folder, run):
        from qgis.core import QgsProcessingException

        super().__init__(folder)
        self.run, self.error = run, QgsProcessingException

    def classify(self, image, training, field="class"):
        self.run("maximumlikelihood", INPUT=image, TRAINING=training, CLASS_FIELD=field, OUTPUT=self.output)
        return read(self.output)

    def accuracy(self, classified, points, field="class"):
        result = self.run("accuracy", CLASSIFIED=classified, REFERENCE=points, REFERENCE_FIELD=field)
        return result["OVERALL_ACCURACY"], result["SAMPLES_USED"]

    def split(self, training, kept, held):
        self.run("splitsamples", TRAINING=training, CLASS_FIELD="class", OUTPUT=kept, VALIDATION=held)


@pytest.fixture(params=["core", "processing"])
def tool(request, tmp_path):
    return Core(tmp_path) if request.param == "core" else Processing(tmp_path, request.getfixturevalue("run"))


@pytest.fixture
def codes(tmp_path):
    return write_raster(tmp_path / "codes.tif", CODES)


def in_degrees(rows):
    change = osr.CoordinateTransformation(reference(UTM), reference(4326))
    return [(*change.TransformPoint(x, y)[:2], label) for x, y, label in rows]


def write_table(path, header, rows, delimiter=","):
    if path.suffix == ".csv":
        with path.open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, delimiter=delimiter).writerows([header, *rows])
    else:
        dataset = ogr.GetDriverByName(path.suffix[1:].upper()).CreateDataSource(str(path))
        add_table(dataset, "points", header, rows)
    return str(path)


def add_table(dataset, name, header, rows):
    layer = dataset.CreateLayer(name, geom_type=ogr.wkbNone)
    for title, cell in zip(header, rows[0]):
        layer.CreateField(ogr.FieldDefn(title, ogr.OFTString if isinstance(cell, str) else ogr.OFTReal))
    for row in rows:
        feature = ogr.Feature(layer.GetLayerDefn())
        for position, cell in enumerate(row):
            feature.SetField(position, cell)
        layer.CreateFeature(feature)


def write_kml(path, **folders):
    """Each folder is a list of positions in POLYGONS."""

    def placemark(position):
        polygon = ogr.CreateGeometryFromWkt(POLYGONS[position])
        polygon.AssignSpatialReference(reference(UTM))
        polygon.TransformTo(reference(4326))
        return f"<Placemark><name>{LABELS[position]}</name>{polygon.ExportToKML()}</Placemark>"

    body = "".join(f"<Folder><name>{name}</name>{''.join(map(placemark, at))}</Folder>" for name, at in folders.items())
    path.write_text(f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>')
    return str(path)


def test_a_kml_of_several_folders_is_refused_with_their_names(tool, scene, tmp_path):
    training = write_kml(tmp_path / "day1.kml", day1=range(6), day2=range(6, 9))
    with pytest.raises(tool.error, match=r"has 2 layers.*'day1', 'day2'.*Merge vector layers"):
        tool.classify(scene.image, training, "Name")
    assert set(np.unique(tool.classify(scene.image, f"{training}|layername=day1", "Name"))) == {1, 2}


def test_empty_folders_do_not_count(tool, scene, tmp_path):
    training = write_kml(tmp_path / "t.kml", empty=[], drawn=range(9))
    assert np.array_equal(tool.classify(scene.image, training, "Name"), oracles.expected_map(scene))


def test_a_geopackage_is_ambiguous_only_with_a_second_spatial_layer(tool, scene, tmp_path):
    training = write_vector(tmp_path / "areas.gpkg", POLYGONS, **{"class": LABELS})
    dataset = ogr.Open(training, 1)
    add_table(dataset, "layer_styles", ["f_table_name"], [["other"]])
    add_table(dataset, "matrix", ["x", "y"], [[1, 2]])
    del dataset
    assert np.array_equal(tool.classify(scene.image, training), oracles.expected_map(scene))
    gdal.VectorTranslate(training, scene.training, layerName="later", accessMode="update")
    with pytest.raises(tool.error, match="'areas', 'later'"):
        tool.classify(scene.image, training)


@pytest.mark.skipif(int(gdal.VersionInfo()) < 3060000, reason="this GDAL reads a Byte GeoPackage as RGBA")
def test_the_path_of_a_geopackage_means_the_output_that_was_added_to_it(tool, scene, tmp_path):
    project = str(tmp_path / "project.gpkg")
    gdal.Translate(project, scene.image, bandList=[1], creationOptions=["RASTER_TABLE=dem"])
    gdal.VectorTranslate(project, scene.training, layerName="roads", accessMode="update")
    core.classify(*scene.arguments, project)
    core.split_samples(scene.training, "class", project)
    core.split_samples(scene.training, "class", tmp_path / "alone.gpkg")
    core.classify(*scene.arguments, tool.output)
    assert tool.accuracy(project, project) == tool.accuracy(str(tool.output), str(tmp_path / "alone.gpkg"))


def test_a_folder_of_shapefiles_and_a_zip_of_them(tool, scene, tmp_path):
    (tmp_path / "both").mkdir()
    for name, part in (("first", slice(6)), ("second", slice(6, 9))):
        write_vector(tmp_path / "both" / f"{name}.shp", POLYGONS[part], **{"class": LABELS[part]})
    archive = shutil.make_archive(tmp_path / "both", "zip", tmp_path / "both")
    for source in (str(tmp_path / "both"), archive if isinstance(tool, Processing) else f"/vsizip/{archive}"):
        with pytest.raises(tool.error, match="has 2 layers"):
            tool.classify(scene.image, source)


def test_a_shapefile_of_unknown_encoding_is_refused_until_it_is_named(tool, scene, tmp_path):
    names = ["вода", "луга", "поле"]
    training = write_vector(tmp_path / "t.shp", POLYGONS, **{"class": np.repeat(["AAAA", "BBBB", "CCCC"], 3)})
    table = bytearray((tmp_path / "t.dbf").read_bytes())
    for letters, name in zip((b"AAAA", b"BBBB", b"CCCC"), names):
        table = table.replace(letters, name.encode("cp1251"))
    table[29] = 0  # the byte that names a code page
    (tmp_path / "t.dbf").write_bytes(table)
    with pytest.raises(tool.error, match=r"Field 'class' of .*text encoding.*UTF-8.*\.cpg"):
        tool.classify(scene.image, training)
    for suffix in (".shp", ".shx", ".dbf", ".prj"):
        (tmp_path / f"named{suffix}").write_bytes((tmp_path / f"t{suffix}").read_bytes())
    (tmp_path / "named.cpg").write_text("CP1251")
    assert np.array_equal(tool.classify(scene.image, str(tmp_path / "named.shp")), oracles.expected_map(scene))
    assert list(read_legend(tool.output)[0].names) == names


def test_another_letter_case_is_the_same_class(tool, scene, tmp_path):
    typed = ["Crop", "crop", "crop", "forest", "FOREST ", "forest", "water", "water", "Water"]
    training = write_vector(tmp_path / "typed.gpkg", POLYGONS, **{"class": typed})
    assert np.array_equal(tool.classify(scene.image, training), oracles.expected_map(scene))
    assert read_legend(tool.output)[0].names == tuple(NAMES)
    assert tool.accuracy(str(tool.output), training) == tool.accuracy(str(tool.output), scene.training)
    tool.split(training, tmp_path / "kept.gpkg", tmp_path / "held.gpkg")
    assert len(core.read_features(tmp_path / "held.gpkg").ids) == 3


def test_short_symbols_stay_apart(tool, scene, tmp_path):
    training = write_vector(tmp_path / "soils.gpkg", POLYGONS, **{"class": np.repeat(["BS1", "Bs1", "bs1"], 3)})
    assert np.array_equal(tool.classify(scene.image, training), oracles.expected_map(scene))


def test_letter_case_in_arrays_priors_and_styles():
    values = np.random.default_rng(0).normal(size=(40, 2)) + np.repeat([0, 9], 20)[:, None]
    labels = ["Forest"] + ["forest"] * 19 + ["W"] * 20
    classifier = core.MaximumLikelihood(priors={"FOREST": 3, "w": 1}).fit(values, labels)
    assert classifier.legend_.names == ("W", "forest")
    assert Legend.of(["forest", "W"], {"Forest": ClassStyle("", "#123456")}).colours[1] == "#123456"
    assert Legend.of(["Bs"]).find("BS") is None


def test_a_stored_legend_keeps_both_spellings():
    stored = {"codes": [1, 2], "names": ["Forest", "forest"], "colours": ["#000000"] * 2, "numbered": True}
    assert [Legend.from_json(stored).find(name) for name in ("Forest", "forest", "FOREST")] == [0, 1, None]


@given(st.lists(st.text("aAbB", min_size=1, max_size=4), min_size=1, max_size=12))
def test_merged_spellings_do_not_depend_on_order(names):
    cleaned = clean_labels(names, "names")
    assert cleaned[::-1] == clean_labels(names[::-1], "names")
    assert len(set(cleaned)) == len({name.lower() if len(name) > 2 else name for name in names})
    assert all(names.count(new) >= names.count(old) for old, new in zip(names, cleaned))


@given(st.text("=+-@ a1", min_size=1, max_size=5))
def test_the_apostrophe_that_guards_a_csv_cell_is_not_part_of_the_class(name):
    assert clean_label(spreadsheet_safe(name)) == clean_label(name)


def test_only_the_primary_key_is_refused(tool, scene, codes, tmp_path):
    with pytest.raises(tool.error, match=r"'fid' of .* is the layer's primary key"):
        tool.classify(scene.image, scene.training, "fid")
    with pytest.raises(tool.error, match="primary key"):
        tool.accuracy(codes, scene.training, "FID")
    for name, field in (("a.gpkg", "id"), ("b.shp", "fid"), ("c.geojson", "id")):
        one_each = write_vector(tmp_path / name, POLYGONS[::3], **{field: [1, 2, 3]})
        assert set(np.unique(tool.classify(scene.image, one_each, field))) == {1, 2, 3}


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".ods"])
@pytest.mark.parametrize(
    "header", ["x,y", "Easting (m),Northing (m)", "POINT_X,POINT_Y", "lon,lat", "Longitude,Latitude"]
)
def test_points_in_a_table(tool, codes, tmp_path, header, suffix):
    rows = in_degrees(PLACES) if header.lower().startswith("lon") else PLACES
    assert tool.accuracy(codes, write_table(tmp_path / f"p{suffix}", [*header.split(","), "class"], rows)) == (1, 60)


def test_semicolons_decimal_commas_and_empty_rows(tool, codes, tmp_path):
    rows = [[str(cell).replace(".", ",") for cell in (y, x, label)] for x, y, label in in_degrees(PLACES)]
    points = write_table(tmp_path / "p.csv", ["lat", "long", "class"], [*rows, ["", "", ""], ["", "", "2"]], ";")
    assert tool.accuracy(codes, points) == (1, 60)


def test_projected_coordinates_in_columns_named_lon_and_lat(tool, codes, tmp_path):
    assert tool.accuracy(codes, write_table(tmp_path / "p.csv", ["lon", "lat", "class"], PLACES)) == (1, 60)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_a_table_takes_the_crs_beside_it(tool, codes, tmp_path, suffix):
    (tmp_path / "p.prj").write_text(reference(4326).ExportToWkt())
    assert tool.accuracy(codes, write_table(tmp_path / f"p{suffix}", ["x", "y", "class"], in_degrees(PLACES))) == (
        1,
        60,
    )


@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_polygons_in_a_table_of_text(tool, scene, tmp_path, suffix):
    training = write_table(tmp_path / f"t{suffix}", ["class", "WKT"], list(zip(LABELS, POLYGONS)))
    assert np.array_equal(tool.classify(scene.image, training), oracles.expected_map(scene))


def test_the_sheet_with_coordinates_is_the_one(tool, codes, tmp_path):
    for name, sheets in (("one.xlsx", ["june"]), ("two.xlsx", ["june", "july"])):
        dataset = ogr.GetDriverByName("XLSX").CreateDataSource(str(tmp_path / name))
        add_table(dataset, "notes", ["note", "day"], [["rain", 3]])
        for sheet in sheets:
            add_table(dataset, sheet, ["x", "y", "class"], PLACES)
        del dataset
    assert tool.accuracy(codes, str(tmp_path / "one.xlsx")) == (1, 60)
    with pytest.raises(tool.error, match="'june', 'july'"):
        tool.accuracy(codes, str(tmp_path / "two.xlsx"))


@pytest.mark.parametrize(
    ("header", "row", "message"),
    [
        ("a,b,class", [1, 2, 3], "no coordinates among its columns ('a', 'b', 'class')"),
        ("lon,lat,class", ["15°E", 2, 3], "in row 1 below the header, is '15°E'"),
    ],
)
def test_a_table_without_usable_coordinates(tool, codes, tmp_path, header, row, message):
    with pytest.raises(tool.error, match=re.escape(message)):
        tool.accuracy(codes, write_table(tmp_path / "p.csv", header.split(","), [row]))


def test_projected_geojson_that_names_no_crs(tool, scene, tmp_path):
    training = write_vector(tmp_path / "t.geojson", POLYGONS, epsg=None, **{"class": LABELS})
    assert np.array_equal(tool.classify(scene.image, training), oracles.expected_map(scene))


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".geojson", ".kml", ".shp"])
def test_split_polygons_are_read_back_in_a_crs_without_a_code(tool, scene, tmp_path, suffix):
    custom = "+proj=tmerc +lon_0=14 +x_0=1000 +datum=WGS84"
    names = np.repeat(["-crop", "=forest", "@water"], 3)
    training = write_vector(tmp_path / "t.gpkg", POLYGONS, **{"class": names})
    gdal.VectorTranslate(str(tmp_path / "custom.gpkg"), training, dstSRS=custom)
    tool.classify(scene.image, training)
    sides = [str(tmp_path / f"{name}{suffix}") for name in ("kept", "held")]
    tool.split(str(tmp_path / "custom.gpkg"), *sides)
    results = [tool.accuracy(str(tool.output), layer) for layer in (training, *sides)]
    right = [round(share * count) for share, count in results]
    assert (right[0], results[0][1]) == (right[1] + right[2], results[1][1] + results[2][1])


def test_undecoded_text_in_another_field_is_no_obstacle(tool, scene, tmp_path):
    rows = [f'"{wkt}",{label},café' for wkt, label in zip(POLYGONS, LABELS)]
    (tmp_path / "t.csv").write_bytes("\n".join(["WKT,class,note", *rows]).encode("cp1252"))
    assert np.array_equal(tool.classify(scene.image, str(tmp_path / "t.csv")), oracles.expected_map(scene))


def test_a_kml_folder_of_polygons_and_points(tool, scene, tmp_path):
    training = Path(write_kml(tmp_path / "t.kml", drawn=range(9)))
    longitude, latitude, _ = in_degrees([(*gdal.ApplyGeoTransform(TRANSFORM, 45.5, 58.5), 0)])[0]
    extra = f"<Placemark><name>well</name><Point><coordinates>{longitude},{latitude}</coordinates></Point></Placemark>"
    training.write_text(training.read_text().replace("</Folder>", f"{extra}</Folder>"))
    tool.classify(scene.image, str(training), "Name")
    assert read_legend(tool.output)[0].names == (*NAMES, "well")


def test_a_split_table_gives_layers_of_points(tool, codes, tmp_path):
    points = write_table(tmp_path / "p.csv", ["lon", "lat", "class"], in_degrees(PLACES))
    sides = [str(tmp_path / name) for name in ("kept.gpkg", "held.shp")]
    tool.split(points, *sides)
    (first, kept), (second, held) = (tool.accuracy(codes, side) for side in sides)
    assert (first, second, kept + held) == (1, 1, 60)


@pytest.mark.parametrize("uri", ["{}", "file://{}?geomType=none", "file://{}?xField=lon&yField=lat"])
def test_a_loaded_table_with_its_selection(run, codes, tmp_path, uri):
    from qgis.core import QgsProcessingFeatureSourceDefinition, QgsProject, QgsVectorLayer

    points = write_table(tmp_path / "p.csv", ["lon", "lat", "class"], in_degrees(PLACES))
    layer = QgsVectorLayer(uri.format(points), "points", "ogr" if uri == "{}" else "delimitedtext")
    QgsProject.instance().addMapLayer(layer)
    tool = Processing(tmp_path, run)
    assert tool.accuracy(codes, layer) == (1, 60)
    layer.selectByExpression('to_int("class") != 3')
    assert tool.accuracy(codes, QgsProcessingFeatureSourceDefinition(layer.id(), True)) == (1, 40)


@pytest.mark.parametrize("link", ["join", "nested join", "virtual field", "virtual layer", "embedded layer"])
def test_no_output_replaces_a_table_that_an_input_reads(run, scene, tmp_path, link):
    from qgis.core import QgsProcessingException, QgsProject, QgsVectorLayer, QgsVectorLayerJoinInfo

    def join(target, other):
        info = QgsVectorLayerJoinInfo()
        info.setJoinLayer(other)
        info.setJoinFieldName("class")
        info.setTargetFieldName("class")
        assert target.addJoin(info)

    path = write_table(tmp_path / "names.csv", ["class", "title"], [[name, name.title()] for name in NAMES])
    before = Path(path).read_bytes()
    layer, names = QgsVectorLayer(scene.training, "areas"), QgsVectorLayer(path, "names")
    middle = QgsVectorLayer("None?field=class:string", "middle", "memory")
    QgsProject.instance().addMapLayers([layer, middle] if link == "embedded layer" else [layer, middle, names])
    query = "query=select areas.class, areas.geometry from areas join names on areas.class = names.class"
    if link == "join":
        join(layer, names)
    elif link == "nested join":
        join(middle, names)
        join(layer, middle)
    elif link == "virtual field":
        layer.addExpressionField("attribute(get_feature('names', 'class', class), 'title')", names.fields()[1])
    else:
        layer = QgsVectorLayer(
            f"?layer=ogr:{path}:names&{query}" if "embedded" in link else f"?{query}", "v", "virtual"
        )
    with pytest.raises(QgsProcessingException, match="input"):
        run("signatures", **{**scene.parameters, "TRAINING": layer}, TABLE=path)
    assert Path(path).read_bytes() == before
    run("signatures", **{**scene.parameters, "TRAINING": layer}, TABLE=tmp_path / "other.csv")


@pytest.mark.parametrize("key", ["principalcomponents", "stackbands"])
def test_a_container_of_rasters_lists_them(run, scene, tmp_path, key):
    from qgis.core import QgsProcessingException

    container = str(tmp_path / "granule.nc")
    gdal.Translate(container, scene.image, format="netCDF")
    given = [scene.image, container] if key == "stackbands" else container
    with pytest.raises(QgsProcessingException, match=r"subdatasets.*Band1") as caught:
        run(key, INPUT=given, OUTPUT=tmp_path / "out.tif")
    offered = re.search("'(NETCDF:.*?)'", str(caught.value))[1]
    assert np.array_equal(
        read(run("stackbands", INPUT=[offered], OUTPUT="TEMPORARY_OUTPUT")["OUTPUT"]), read(scene.image)[0]
    )
