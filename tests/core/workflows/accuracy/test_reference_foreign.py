"""Maps and reference data as other programs write them."""

import numpy as np
import pytest
from osgeo import gdal, ogr, osr
from support.assessments import write_points
from support.files import TRANSFORM, UTM, read_rows, reference, write_raster

from thematica import core
from thematica.core.io.raster.maps import open_map

CODES = np.tile(np.repeat(np.arange(1, 4, dtype=np.uint8), [9, 10, 11]), (30, 1))
NAMES = ["Water", "Forêt", "Urban"]
COLOURS = ("#0000ff", "#00ff00", "#ff0033")
ROWS, COLUMNS = np.indices((12, 30)).reshape(2, -1)
TRUE = CODES[ROWS, COLUMNS].astype(int)
COUNTS = {"Value": [1, 2, 3], "Count": [270.0, 300.0, 330.0]}
TABLES = {
    "one text field": {**COUNTS, "LABEL3": NAMES},
    "CORINE": {
        **COUNTS,
        "CODE_18": ["512", "312", "111"],
        "LABEL1": ["Natural", "Natural", "Artificial"],
        "LABEL3": NAMES,
        "Red": [0.0, 0.0, 1.0],
        "Green": [0.0, 1.0, 0.0],
        "Blue": [1.0, 0.0, 0.2],
    },
    "other order": {
        "abbrev": ["U", "W", "F"],
        "COUNT": [330, 270, 300],
        "VALUE": [3, 1, 2],
        "Class_Name": [NAMES[2], *NAMES[:2]],
        "R": [255, 0, 0],
        "G": [0, 0, 255],
        "B": [51, 255, 0],
    },
    "hexadecimal colours": {**COUNTS, "farbe": [colour.upper() for colour in COLOURS], "nutzung": NAMES},
}


@pytest.fixture
def classified(tmp_path):
    return write_raster(tmp_path / "map.tif", CODES)


def write_vat(raster, columns):
    dataset = ogr.GetDriverByName("ESRI Shapefile").CreateDataSource(f"{raster}.vat.dbf")
    layer = dataset.CreateLayer("vat", None, ogr.wkbNone, ["ENCODING=UTF-8"])
    for name, values in columns.items():
        kinds = {int: ogr.OFTInteger, float: ogr.OFTReal, str: ogr.OFTString}
        layer.CreateField(ogr.FieldDefn(name, kinds[type(values[0])]))
    for row in zip(*columns.values()):
        feature = ogr.Feature(layer.GetLayerDefn())
        for position, cell in enumerate(row):
            feature.SetField(position, cell)
        layer.CreateFeature(feature)


def write_rat(raster, columns):
    table, dataset = gdal.RasterAttributeTable(), gdal.Open(raster, gdal.GA_Update)
    for at, (name, values) in enumerate(columns.items()):
        kinds = {int: gdal.GFT_Integer, float: gdal.GFT_Real, str: gdal.GFT_String}
        usage = gdal.GFU_MinMax if name.lower() == "value" else gdal.GFU_Generic
        table.CreateColumn(name, kinds[type(values[0])], usage)
        for row, value in enumerate(values):
            table.SetValueAsString(row, at, str(value))
    dataset.GetRasterBand(1).SetDefaultRAT(table)


def check_legend(raster, table):
    legend = open_map(raster, core.Feedback()).legend
    assert (legend.codes, legend.names) == ((1, 2, 3), tuple(NAMES))
    assert table == "one text field" or legend.colours == COLOURS


@pytest.mark.parametrize("write", [write_vat, write_rat])
@pytest.mark.parametrize("table", TABLES)
def test_an_attribute_table_gives_names_and_colours(classified, tmp_path, write, table):
    write(classified, TABLES[table])
    check_legend(classified, table)
    points = write_points(tmp_path / "p.gpkg", COLUMNS, ROWS, [NAMES[code - 1].upper() for code in TRUE])
    assert core.assess_accuracy(classified, points, "class").overall.value == 1


@pytest.mark.parametrize("write", [write_vat, write_rat])
@pytest.mark.parametrize("table", TABLES)
def test_an_attribute_table_through_processing(run, classified, tmp_path, write, table):
    write(classified, TABLES[table])
    points = write_points(tmp_path / "p.gpkg", COLUMNS, ROWS, [NAMES[code - 1] for code in TRUE])
    assert run("accuracy", CLASSIFIED=classified, REFERENCE=points, REFERENCE_FIELD="class")["OVERALL_ACCURACY"] == 1
    check_legend(run("majorityfilter", INPUT=classified, OUTPUT=tmp_path / "filtered.tif")["OUTPUT"], table)


@pytest.mark.parametrize("write", [write_vat, write_rat])
def test_pixel_counts_are_never_names(run, classified, tmp_path, write):
    write(classified, COUNTS)
    filtered = run("majorityfilter", INPUT=classified, OUTPUT=tmp_path / "filtered.tif")["OUTPUT"]
    assert open_map(filtered, core.Feedback()).legend.names == ("1", "2", "3")


def test_a_name_of_several_classes_is_refused(classified, tmp_path):
    write_vat(classified, {**COUNTS, "Class": ["Water", "Forest", "Forest"]})
    points = write_points(tmp_path / "p.gpkg", [0, 15, 29], 0, ["Water", "Forest", "Forest"])
    with pytest.raises(core.InputError, match=r"classes 2, 3 are all named 'Forest'.*Merge classes"):
        core.assess_accuracy(classified, points, "class")


@pytest.mark.parametrize("code", [-1, -9999, "-1"])
def test_points_that_are_not_labelled_yet_are_left_out(classified, tmp_path, log, code):
    labels = [type(code)(each) for each in np.where(ROWS < 3, int(code), TRUE)]
    arguments = write_points(tmp_path / "p.shp", COLUMNS, ROWS, labels), "class"
    result, areas = (each(classified, *arguments, feedback=log) for each in (core.assess_accuracy, core.estimate_areas))
    assert (result.overall.value, result.matrix.total, sum(result.left_out.values())) == (1, 270, 90)
    assert list(areas.plain.names) == ["1", "2", "3"]
    assert core.compare_accuracy(classified, classified, *arguments, feedback=log).first.matrix.total == 270
    truth = write_raster(
        tmp_path / "truth.tif", np.where(np.arange(30)[:, None] < 3, int(code), CODES.astype(np.int16))
    )
    assert core.compare_maps(classified, truth, feedback=log).overall.value == 1


def test_minus_one_is_a_class_if_the_map_has_it_anywhere(tmp_path, log):
    codes = CODES.astype(np.int16)
    codes[-1, -1] = -1
    points = write_points(tmp_path / "p.shp", COLUMNS, ROWS, np.where(ROWS < 3, -1, TRUE))
    result = core.assess_accuracy(write_raster(tmp_path / "m.tif", codes), points, "class", feedback=log)
    assert (result.overall.value, result.matrix.total) == (0.75, 360)


def test_points_with_no_label_at_all_are_refused(classified, tmp_path):
    with pytest.raises(core.InputError, match=r"only -1.*Enter the true classes"):
        core.assess_accuracy(classified, write_points(tmp_path / "p.shp", [1, 2], 0, [-1, -1]), "class")


def test_the_map_class_that_arcgis_writes_is_no_reference(run, classified, tmp_path):
    points = write_points(tmp_path / "p.shp", COLUMNS, ROWS, TRUE, Classified=TRUE, GrndTruth=TRUE)
    with pytest.raises(core.InputError, match=r"filled in from the map.*GrndTruth"):
        core.assess_accuracy(classified, points, "Classified")
    with pytest.raises(Exception, match=r"filled in from the map.*GrndTruth"):
        run("accuracy", CLASSIFIED=classified, REFERENCE=points, REFERENCE_FIELD="Classified")


@pytest.mark.parametrize("recoded", [[111, 312, 512], [0, 1, 2]], ids=["disjoint", "shifted"])
def test_other_codes_are_refused(classified, tmp_path, log, recoded):
    recode = np.array([0, *recoded], np.int16)
    points = write_points(tmp_path / "p.gpkg", COLUMNS, ROWS, recode[TRUE])
    for assess in (
        lambda: core.assess_accuracy(classified, points, "class", feedback=log),
        lambda: core.estimate_areas(classified, points, "class", feedback=log),
        lambda: core.compare_accuracy(classified, classified, points, "class", feedback=log),
        lambda: core.compare_maps(classified, write_raster(tmp_path / "t.tif", recode[CODES]), feedback=log),
    ):
        with pytest.raises(core.InputError, match=r"different ways.*Merge classes"):
            assess()


def test_disjoint_labels_in_arrays_are_refused():
    with pytest.raises(core.InputError, match="no code in common"):
        core.assess_labels([111, 312], [1, 24])
    assert core.assess_labels([1, 1], [2, 2]).overall.value == 0


def test_names_in_arrays_match_in_any_letter_case():
    mapped, true = ["Forest", "forest", "forest", "water", "water"], ["FOREST", "forest", "Forest", "Water", "water"]
    assert core.assess_labels(mapped, true).matrix.counts.tolist() == [[3, 0], [0, 2]]
    result = core.estimate_from_labels(mapped, true, {"Forest": 70, "WATER": 30})
    assert [each.value for each in result.hectares] == pytest.approx([70, 30]) == result.mapped_hectares.tolist()


def test_a_map_that_is_wrong_at_every_point_is_not_refused(classified, tmp_path, log):
    points = write_points(tmp_path / "p.gpkg", [0, 1], 0, [3, 3])
    assert core.assess_accuracy(classified, points, "class", feedback=log).overall.value == 0
    swapped = write_points(tmp_path / "q.gpkg", COLUMNS, ROWS, TRUE % 3 + 1)
    assert core.assess_accuracy(classified, swapped, "class", feedback=log).overall.value == 0


def test_points_in_a_csv_file_of_longitudes_and_latitudes(run, classified, tmp_path):
    change = osr.CoordinateTransformation(reference(UTM), reference(4326))
    places = [gdal.ApplyGeoTransform(TRANSFORM, column + 0.5, 0.5) for column in range(30)]
    rows = [f"{x!r},{y!r},{code}" for (x, y, _), code in zip(change.TransformPoints(places), CODES[0])]
    points = tmp_path / "points.csv"
    points.write_text("\n".join(["longitude,latitude,label", *rows]))
    assert core.assess_accuracy(classified, points, "label").overall.value == 1
    for algorithm in ("accuracy", "areaestimate"):
        got = run(algorithm, CLASSIFIED=classified, REFERENCE=points, REFERENCE_FIELD="label")
        assert (got["OVERALL_ACCURACY"], got["SAMPLES_USED"]) == (pytest.approx(1), 30)


def test_the_errors_of_csv_points_keep_their_places(run, classified, tmp_path):
    (tmp_path / "points.csv").write_text("x,y,label\n500005,4999995,1\n500015,4999995,2\n")
    inputs = {"CLASSIFIED": classified, "REFERENCE": tmp_path / "points.csv", "REFERENCE_FIELD": "label"}
    run("accuracy", **inputs, ERRORS=tmp_path / "errors.gpkg")
    assert [row["wkt"] for row in read_rows(tmp_path / "errors.gpkg")] == ["POINT (500015 4999995)"]
