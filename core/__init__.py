"""Thematica's engine. It needs numpy and GDAL, but not QGIS. docs/python.md is its manual.

`__all__` lists the functions, classes and errors that users need. docs/api.md is generated from their docstrings.
"""

from .. import __version__
from .accuracy.areas import estimate_from_labels
from .accuracy.assessment import assess_labels, assess_matrix
from .accuracy.comparison import compare_labels, kappa_z_test
from .accuracy.matrix import ErrorMatrix
from .accuracy.sampling import allocate_samples, draw_pixels, sample_size
from .accuracy.zone_estimates import ZoneEstimates
from .change.compositing import composite_array
from .change.detection import DetectedChange
from .change.matrix import ChangeMatrix
from .change.normalisation import Normalisation
from .change.series import interpolate_array
from .data.class_areas import ClassAreas
from .data.legend import ClassStyle, Legend
from .data.samples import Samples
from .data.tables import Table
from .estimators import classifier_types
from .estimators.base import Classifier
from .estimators.distance import Mahalanobis, MinimumDistance
from .estimators.fisher import Fisher
from .estimators.forest.classifier import RandomForest
from .estimators.gaussian import GaussianMixture, MaximumLikelihood
from .estimators.kmeans import KMeans
from .estimators.model import Model
from .estimators.neighbours import NearestNeighbours
from .estimators.network import NeuralNetwork
from .estimators.parallelepiped import Parallelepiped
from .estimators.projection import FisherTransform, PrincipalComponents
from .estimators.spatial import SpatialClassifier
from .estimators.spectral import Correlation, SpectralAngle
from .estimators.svm import SupportVectorMachine
from .features.indices import spectral_index
from .features.separability import Separability
from .features.texture import local_mean_and_deviation
from .io.raster.image import Raster
from .io.vector.features import Features, read_features
from .model_selection.automatic import AutoClassifier
from .model_selection.band_search import ExhaustiveSearch, MaxMinDistance, SequentialSearch
from .model_selection.classification import Classification
from .model_selection.cross_validation import cross_validate_samples
from .model_selection.holdout import hold_out
from .runtime.errors import (
    Cancelled,
    InputError,
    LimitError,
    ModelError,
    OutputError,
    ThematicaError,
    ThematicaWarning,
    WrongTypeError,
)
from .runtime.feedback import Feedback
from .spatial.filters import local_majority, local_probabilities, merged_classes
from .training.advice import training_advice
from .training.map_samples import MapSampleSettings
from .training.purification import PurifySettings, purify
from .training.refinement import RefineSettings, refine
from .training.sensitivity import SensitivitySettings, learning_curve
from .training.signatures import Signatures
from .training.suggestion import Candidates, SuggestSettings, suggest
from .workflows.accuracy.assessment import assess_accuracy, compare_accuracy, compare_maps, estimate_areas
from .workflows.accuracy.cross_validation import cross_validate
from .workflows.accuracy.sampling_design import design_sample
from .workflows.change.from_images import detect_change
from .workflows.change.from_maps import change_matrix
from .workflows.classify import apply_model, classify, classify_by_spectra, predict_window
from .workflows.clustering import cluster_image
from .workflows.deliver.areas import class_areas
from .workflows.deliver.polygons import map_to_polygons
from .workflows.features.derived_bands import local_statistics, spectral_indices
from .workflows.features.stacking import stack_bands
from .workflows.features.transforms import fisher_transform, principal_components
from .workflows.models import load_model, save_model
from .workflows.objects.classifying import ObjectClasses, classify_objects
from .workflows.objects.segmenting import Segmentation, segment, segment_array
from .workflows.prepare.compositing import CombinedDates, composite, time_series
from .workflows.prepare.importing import ImportedProduct, import_product, import_products
from .workflows.prepare.normalising import normalise
from .workflows.refine import majority_filter, merge_classes, smooth_probabilities
from .workflows.selection import measure_separability, select_bands
from .workflows.training.cleaning import purify_samples, refine_training
from .workflows.training.from_map import samples_from_map
from .workflows.training.sensitivity import sample_sensitivity
from .workflows.training.signatures import class_signatures
from .workflows.training.splitting import split_samples
from .workflows.training.suggestion import suggest_samples
from .workflows.training_data import extract_samples

__all__ = [
    "AutoClassifier",
    "Cancelled",
    "Candidates",
    "ChangeMatrix",
    "ClassAreas",
    "ClassStyle",
    "Classification",
    "Classifier",
    "CombinedDates",
    "Correlation",
    "DetectedChange",
    "ErrorMatrix",
    "ExhaustiveSearch",
    "Features",
    "Feedback",
    "Fisher",
    "FisherTransform",
    "GaussianMixture",
    "ImportedProduct",
    "InputError",
    "KMeans",
    "Legend",
    "LimitError",
    "Mahalanobis",
    "MapSampleSettings",
    "MaxMinDistance",
    "MaximumLikelihood",
    "MinimumDistance",
    "Model",
    "ModelError",
    "NearestNeighbours",
    "NeuralNetwork",
    "Normalisation",
    "ObjectClasses",
    "OutputError",
    "Parallelepiped",
    "PrincipalComponents",
    "PurifySettings",
    "RandomForest",
    "Raster",
    "RefineSettings",
    "Samples",
    "Segmentation",
    "SensitivitySettings",
    "Separability",
    "SequentialSearch",
    "Signatures",
    "SpatialClassifier",
    "SpectralAngle",
    "SuggestSettings",
    "SupportVectorMachine",
    "Table",
    "ThematicaError",
    "ThematicaWarning",
    "WrongTypeError",
    "ZoneEstimates",
    "__version__",
    "allocate_samples",
    "apply_model",
    "assess_accuracy",
    "assess_labels",
    "assess_matrix",
    "change_matrix",
    "class_areas",
    "class_signatures",
    "classifier_types",
    "classify",
    "classify_by_spectra",
    "classify_objects",
    "cluster_image",
    "compare_accuracy",
    "compare_labels",
    "compare_maps",
    "composite",
    "composite_array",
    "cross_validate",
    "cross_validate_samples",
    "design_sample",
    "detect_change",
    "draw_pixels",
    "estimate_areas",
    "estimate_from_labels",
    "extract_samples",
    "fisher_transform",
    "hold_out",
    "import_product",
    "import_products",
    "interpolate_array",
    "kappa_z_test",
    "learning_curve",
    "load_model",
    "local_majority",
    "local_mean_and_deviation",
    "local_probabilities",
    "local_statistics",
    "majority_filter",
    "map_to_polygons",
    "measure_separability",
    "merge_classes",
    "merged_classes",
    "normalise",
    "predict_window",
    "principal_components",
    "purify",
    "purify_samples",
    "read_features",
    "refine",
    "refine_training",
    "sample_sensitivity",
    "sample_size",
    "samples_from_map",
    "save_model",
    "segment",
    "segment_array",
    "select_bands",
    "smooth_probabilities",
    "spectral_index",
    "spectral_indices",
    "split_samples",
    "stack_bands",
    "suggest",
    "suggest_samples",
    "time_series",
    "training_advice",
]
