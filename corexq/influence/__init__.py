"""Social influence: transfer entropy and linguistic coordination, with tests that respect time."""

from corexq.influence.events import events_to_series
from corexq.influence.lengths import length_coordination
from corexq.influence.markers import MARKERS
from corexq.influence.network import Network, influence_network
from corexq.influence.results import Influence
from corexq.influence.style import Coordination, coordination
from corexq.influence.transfer import transfer_entropy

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
