"""Social influence: transfer entropy and linguistic coordination, with tests that respect time."""

from corexq.influence.dialogue.lengths import length_coordination
from corexq.influence.dialogue.markers import MARKERS
from corexq.influence.dialogue.style import Coordination, coordination
from corexq.influence.results import Influence
from corexq.influence.series.events import events_to_series
from corexq.influence.series.network import Network, influence_network
from corexq.influence.series.transfer import transfer_entropy

__all__ = [
    "MARKERS",
    "Coordination",
    "Influence",
    "Network",
    "coordination",
    "events_to_series",
    "influence_network",
    "length_coordination",
    "transfer_entropy",
]
