"""Credentials that QGIS appends to the source of a layer in cloud storage, as `|credential:KEY=VALUE`."""

from __future__ import annotations

import re

from osgeo import gdal

from ..errors import InputError

CREDENTIAL = re.compile(r"\|credential:([^=|]*)=?([^|]*)")
# The last prefix in a path such as /vsizip//vsis3/bucket/scene.zip, with its bucket or host.
BUCKET = re.compile(r".*(/vsi\w+/(?:\w+://)?[^/]+/)")


def without_secrets(source: str) -> str:
    """A source as it may be shown or stored."""
    return CREDENTIAL.sub("", source)


def use_credentials(source: str) -> str:
    """Give the source's credentials to GDAL, and return the source without them.

    As in QGIS, they then apply to that bucket or host in every thread, until the process ends.
    """
    path = without_secrets(source)
    bucket = BUCKET.match(path)
    if path == source or not bucket:
        return path
    if not hasattr(gdal, "SetPathSpecificOption"):
        raise InputError(
            f"The source of '{path}' includes credentials, which needs GDAL 3.6 or later. "
            "Remove them from the source, and set them as environment variables."
        )
    for key, value in CREDENTIAL.findall(source):
        if gdal.GetPathSpecificOption(bucket[1], key, None) != value:
            gdal.SetPathSpecificOption(bucket[1], key, value)
            gdal.VSICurlPartialClearCache(bucket[1])  # GDAL remembers that access was denied
    return path
