"""Matplotlib plots. Each takes plain values and `ax=`, and returns the Axes that it drew on."""

from corexq.views.plots.answers import plot_column, plot_profile
from corexq.views.plots.drivers import plot_drivers
from corexq.views.plots.evidence import plot_convergence, plot_size_curve
from corexq.views.plots.groups import plot_comparison
from corexq.views.plots.strength import plot_mi, plot_tc
from corexq.views.plots.topics import plot_prevalence, plot_topic_words

__all__ = [
    "plot_column",
    "plot_comparison",
    "plot_convergence",
    "plot_drivers",
    "plot_mi",
    "plot_prevalence",
    "plot_profile",
    "plot_size_curve",
    "plot_tc",
    "plot_topic_words",
]
