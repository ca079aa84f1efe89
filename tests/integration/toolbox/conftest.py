import pytest


@pytest.fixture(scope="session")
def clean_bench(qgis_app, tmp_path_factory):
    from support.recipes import Workbench

    return Workbench(tmp_path_factory.mktemp("clean"))
