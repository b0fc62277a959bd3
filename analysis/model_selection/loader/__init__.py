"""Loads the inputs of the model selection rules from a run, and applies the rules to them."""

from analysis.model_selection.loader.assessments import load_assessment
from analysis.model_selection.loader.ensembles import load_ensemble
from analysis.model_selection.loader.objectives import SearchObjective, load_search_objective
from analysis.model_selection.loader.recommendations import (
    load_label_free_recommendation,
    load_recommendation,
)
from analysis.model_selection.loader.suggestions import suggest_evaluation_images, suggest_training_images

__all__ = [
    "SearchObjective",
    "load_assessment",
    "load_ensemble",
    "load_label_free_recommendation",
    "load_recommendation",
    "load_search_objective",
    "suggest_evaluation_images",
    "suggest_training_images",
]
