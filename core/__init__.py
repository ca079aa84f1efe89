"""Thematica's engine. It needs numpy and GDAL, and nothing of QGIS. docs/python.md is its manual.

These are the names that a user calls, makes or catches. The types of results stay in their own modules.
"""

from .accuracy.allocation import allocate_samples, sample_size
from .accuracy.comparison import compare_labels, kappa_z_test
from .accuracy.drawing import draw_pixels
from .accuracy.figures import assess_labels, assess_matrix
from .accuracy.holdout import hold_out
from .accuracy.matrix import ErrorMatrix
from .accuracy.stratified import estimate_from_labels
from .accuracy.trials import cross_validate_samples
from .classifiers import Classifier, classifier_types
from .classifiers.automatic import AutoClassifier
from .classifiers.distance import Mahalanobis, MinimumDistance
from .classifiers.fisher import Fisher
from .classifiers.forest import RandomForest
from .classifiers.gaussian import GaussianMixture, MaximumLikelihood
from .classifiers.neighbours import NearestNeighbours
from .classifiers.network import NeuralNetwork
from .classifiers.parallelepiped import Parallelepiped
from .classifiers.spectral import Correlation, SpectralAngle
from .classifiers.svm import SupportVectorMachine
from .context.arrays import local_majority, local_probabilities, merged_classes
from .errors import Cancelled, InputError, LimitError, ModelError, OutputError, ThematicaError, ThematicaWarning
from .features.indices import spectral_index
from .features.projection import FisherTransform, PrincipalComponents
from .features.selection.exhaustive import ExhaustiveSearch
from .features.selection.max_min import MaxMinDistance
from .features.selection.sequential import SequentialSearch
from .features.separability import Separability
from .features.texture import local_mean_and_deviation
from .feedback import Feedback
from .io.image import Raster
from .io.vectors import Features, read_features
from .legend import ClassStyle, Legend
from .model import Model
from .samples import Samples
from .training.advice import training_advice
from .training.purification import PurifySettings, purify
from .training.refinement import RefineSettings, refine
from .training.sensitivity import SensitivitySettings, learning_curve
from .training.signatures import Signatures
from .training.suggestion import Candidates, SuggestSettings, suggest
from .workflows.applying import apply_model
from .workflows.areas import estimate_areas
from .workflows.assessment import assess_accuracy, compare_accuracy, compare_maps
from .workflows.classification import classify
from .workflows.cleaning import purify_samples, refine_training
from .workflows.cross_validation import cross_validate
from .workflows.indices import spectral_indices
from .workflows.merging import merge_classes
from .workflows.models import load_model, save_model
from .workflows.refining import majority_filter, smooth_probabilities
from .workflows.sample_design import design_sample
from .workflows.selection import measure_separability, select_bands
from .workflows.sensitivity import sample_sensitivity
from .workflows.signatures import class_signatures
from .workflows.spectra import classify_by_spectra
from .workflows.splitting import split_samples
from .workflows.stacking import stack_bands
from .workflows.suggesting import suggest_samples
from .workflows.texture import local_statistics
from .workflows.training import extract_samples
from .workflows.transforms import fisher_transform, principal_components
