"""How the accuracy figures were made, in words that can go into a methods section."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..accuracy.design import Design
from ..accuracy.figures import Assessment
from .document import Bullets, Heading, Part, Text

CONGALTON_AND_GREEN = (
    "Congalton, R. G. and Green, K. Assessing the Accuracy of Remotely Sensed Data: Principles and Practices."
)
OLOFSSON = (
    "Olofsson, P., Foody, G. M., Herold, M., Stehman, S. V., Woodcock, C. E. and Wulder, M. A. (2014). Good practices "
    "for estimating area and assessing accuracy of land change. Remote Sensing of Environment. "
    "doi:10.1016/j.rse.2014.02.015"
)
STEHMAN = (
    "Stehman, S. V. (2014). Estimating area and map accuracy for stratified random sampling when the strata are "
    "different from the map classes. International Journal of Remote Sensing. doi:10.1080/01431161.2014.930207"
)

UNWEIGHTED = (
    "Each reference point, and each pixel under a reference polygon or line, was compared with the map and counted "
    "once. The figures are not weighted by area, so they describe the whole map only if the samples were drawn at "
    "random from all of it. For a stratified sample from another tool, give the raster of its strata."
)
WEIGHTED = (
    "The points are a stratified random sample, whose strata are {}. Each point was weighted by the area of its "
    "stratum divided by the number of usable points in that stratum. The estimators and their variances are those of "
    "{}."
)
DOMAIN = "Some points lie off the map, so the figures are domain estimates for the area that the map covers."
COLLAPSED = (
    "A stratum with only one point has no variance of its own. It was collapsed with the stratum nearest in area, for "
    "the variance only."
)
WEIGHTED_INTERVALS = (
    "The 95% intervals extend Clopper and Pearson's to a stratified sample: each limit allows for one more point in "
    "the stratum where it would change the figure most. Unlike the estimate ± 1.96 standard errors, they also hold "
    "for a rare class that no point found in a large stratum. They cover sampling error, and not mistakes in the "
    "reference labels."
)
EVERY_PIXEL = (
    "Every pixel with a class in both rasters was compared, on the map's grid. This is a census, so the figures have "
    "no sampling error for these two rasters. The intervals and kappa's variance are the customary ones for "
    "independent samples. Neighbouring pixels are alike, so they are too narrow to carry over to any other area."
)
FIGURES = (
    "Unclassified samples count as errors. Mean class accuracy is the mean of the producer's accuracies. Omission and "
    "commission are one minus producer's and user's accuracy, and F1 is the harmonic mean of those accuracies. The "
    "overall error is divided into Pontius and Millones's quantity and allocation disagreement."
)
INDEPENDENT = (
    "Intervals are 95% Wilson score intervals. Kappa's variance is the large-sample one of Congalton and Green, "
    "and Z is kappa divided by its standard error."
)
CLUSTERED = (
    "Pixels of one polygon are not independent, so each of the {:,} polygons or groups was treated as a cluster. "
    "Variances come from leaving out one cluster at a time (the jackknife, linearised for kappa). Intervals are 95% "
    "Wilson score intervals at the effective sample size that this gives, with Student's t for the number of "
    "clusters, and are widened where too few errors were seen to show their spread. A class of one cluster has none."
)
GROUND_AREAS = (
    "Areas are true ground areas, measured on the ellipsoid of the map's CRS. They differ from pixel count times "
    "nominal pixel size by the projection's distortion, which is up to about 0.2% within a UTM zone."
)


def weighting(design: Design) -> str:
    authors = "Olofsson et al. (2014)" if design.are_classes else "Stehman (2014), with finite-population correction"
    extras = [DOMAIN] * bool(np.any(design.off_map)) + [COLLAPSED] * bool(design.collapsed)
    return " ".join([WEIGHTED.format(design.source, authors), *extras])


def design_sources(design: Design) -> list[str]:
    return [OLOFSSON] if design.are_classes else [STEHMAN, OLOFSSON]


def uncertainty(result: Assessment) -> list[str]:
    if result.design:
        return [WEIGHTED_INTERVALS]
    clusters = result.tally.cluster_count
    return [INDEPENDENT if clusters is None else CLUSTERED.format(clusters)]


def section(paragraphs: Sequence[str], sources: Sequence[str]) -> list[Part]:
    return [Heading("Method"), *map(Text, paragraphs), Heading("Sources"), Bullets(sources)]
