"""The saved state of a layer of topics."""

from typing import Any

from corexq.engine.topics.family import Scorer, TopicParams
from corexq.inputs.text.vectorising import Vectoriser
from corexq.models.persistence.params import live_vectorizer, plain_vectorizer
from corexq.models.persistence.schema import (
    Content,
    Kind,
    check_shapes,
    layer_state,
    restore_layer,
    tensors,
)

_SHAPES = {
    "tcs": "factors",
    "topics.parents": "words < factors",
    "topics.log_ratios": "words 2",
    "topics.drifts": "found 2",
    "topics.priors": "found",
    "topics.boosts": "words anchored",
    "scorer.weights": "words factors",
    "scorer.bias": "factors",
    "anchors": "anchors 2",
    "mis": "factors words",
    "dead": "factors",
    "shares": "factors",
    "coherences": "factors",
}


def _topic_state(model: Any) -> Content:
    vectoriser, topics, scorer = model._vectoriser, model._topics, model._scorer
    return layer_state(model) | {
        "vocabulary": vectoriser.vocabulary,
        "vectorizer": plain_vectorizer(vectoriser.own),
        "phrases": vectoriser.phrases,
        "boilerplate": list(vectoriser.boilerplate),
        "given_length": topics.given_length,
        "topics": {
            "parents": topics.parents.numpy(),
            "log_ratios": topics.log_ratios.numpy(),
            "drifts": topics.absence_costs.numpy(),
            "priors": topics.priors.numpy(),
            "boosts": topics.boosts.numpy(),
        },
        "scorer": {"weights": scorer.weights.numpy(), "bias": scorer.bias.numpy()},
        "anchors": model._anchors,
        "mis": model.mis_,
        "dead": model.dead_,
        "shares": model._shares,
        "coherences": model._coherences,
    }


def _restore_topics(model: Any, state: Content) -> None:
    check_shapes(state, _SHAPES, words=len(state["vocabulary"]))
    restore_layer(model, state)
    own = live_vectorizer(state["vectorizer"])
    model._vectoriser = Vectoriser(state["vocabulary"], own, state["phrases"], state["boilerplate"])
    topics, scorer = tensors(state["topics"]), tensors(state["scorer"])
    model._topics = TopicParams(
        parents=topics["parents"],
        log_ratios=topics["log_ratios"],
        absence_costs=topics["drifts"],
        priors=topics["priors"],
        boosts=topics["boosts"],
        given_length=state["given_length"],
    )
    model._scorer = Scorer(scorer["weights"], scorer["bias"])
    model.groups_, model.mis_, model.dead_ = state["topics"]["parents"], state["mis"], state["dead"]
    model._anchors, model._shares = state["anchors"], state["shares"]
    model._coherences = state["coherences"]


TOPICS = Kind("corexq.models.topics:TopicModel", _topic_state, _restore_topics, {})
