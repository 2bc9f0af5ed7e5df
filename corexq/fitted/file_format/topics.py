"""The saved state of a layer of topics, and of the branches above those of short texts."""

from typing import Any

import numpy as np
import torch

from corexq.engine.topics.family import Guidance, Scorer, TopicParams, TopicStats
from corexq.engine.topics.known import Coder
from corexq.engine.topics.layer import TopicLayer
from corexq.engine.topics.main_topics import MainTopics
from corexq.engine.topics.mixture import Evidence, MixtureFamily, MixtureStats, Weighing
from corexq.engine.topics.space import Space
from corexq.engine.topics.units import Grain
from corexq.engine.topics.word_groups import WordGroups
from corexq.fitted.branches import SubjectLayer
from corexq.fitted.file_format.params import live_vectorizer, plain_vectorizer
from corexq.fitted.file_format.schema import (
    Content,
    Schema,
    check_shapes,
    layer_fields,
    layer_state,
    tensors,
)
from corexq.fitted.topics import TopicMeasures, Topics
from corexq.inputs.text.forms import Forms
from corexq.inputs.text.vectorising import Vectoriser

_SHAPES = {
    "tcs": "factors",
    "numbers": "factors",
    "owners": "parts < factors",
    "strengths": "words guided",
    "barred": "words guided_and_others",
    "finds": "words guided",
    "dead": "factors",
    "shares": "factors",
    "only": "factors",
    "coherences": "factors",
}
_WORD_GROUP_SHAPES = {
    "topics.parents": "words < parts",
    "topics.log_ratios": "words 2",
    "topics.drifts": "parts 2",
    "topics.priors": "parts",
    "topics.boosts": "words guided",
    "scorer.weights": "words parts",
    "scorer.bias": "parts",
    "mis": "parts words",
}
_MIXTURE_SHAPES = {
    "mixture.weights": "words parts",
    "mixture.bias": "parts",
    "mixture.directions": "axes parts",
    "mixture.level": "",
    "mixture.overlaps": "parts parts",
    "mixture.points": "axes parts",
    "coder.weights": "words guided",
    "coder.directions": "axes guided",
    "coder.bias": "guided",
    "coder.topics": "guided",
    "space.mean": "dimensions",
    "space.axes": "dimensions axes",
    "space.variances": "axes",
    "space.landmarks": "landmarks dimensions",
    "space.reach": "",
}
_WEIGHING = ("shrinkage", "word_weight", "saturation", "second_topic")
_CODER = ("weights", "directions", "bias", "topics")
_SUM_SHAPES = {"word_counts": "words", "counts": "words parts", "documents": "parts"}
_BRANCH_SHAPES = {"tcs": "factors", "groups": "columns < factors", "mis": "columns"}


def _topic_state(topics: Topics) -> Content:
    vectoriser, parts, measures = topics.vectoriser, topics.layer.parts, topics.measures
    forms = vectoriser.forms and {
        "language": vectoriser.forms.language,
        "function_words": sorted(vectoriser.forms.function_words),
        "stop_words": sorted(vectoriser.forms.stop_words),
    }
    own_state: Any = _mixture_state if parts.is_mixture else _word_group_state
    return (
        layer_state(topics)
        | own_state(parts)
        | {
            "vocabulary": vectoriser.vocabulary,
            "vectorizer": plain_vectorizer(vectoriser.own),
            "phrases": vectoriser.phrases,
            "boilerplate": list(vectoriser.boilerplate),
            "forms": forms,
            "edition": vectoriser.edition,
            "conjunctions": vectoriser.conjunctions,
            "labels": topics.labels,
            "numbers": topics.numbers,
            "owners": topics.layer.owners.numpy(),
            "strengths": parts.guidance.strengths.numpy(),
            "barred": parts.guidance.barred.numpy(),
            "finds": parts.guidance.finds.numpy(),
            "sums": _plain_sums(parts.sums),
            "dead": topics.dead,
            "shares": measures.shares,
            "only": measures.only,
            "coherences": measures.coherences,
            "no_topic": float(measures.no_topic),
            "documents": float(measures.n_documents),
            "unanswered": float(measures.n_unanswered),
        }
    )


def _word_group_state(parts: WordGroups) -> Content:
    topics = parts.params
    return {
        "given_length": topics.given_length,
        "topics": {
            "parents": topics.parents.numpy(),
            "log_ratios": topics.log_ratios.numpy(),
            "drifts": topics.absence_costs.numpy(),
            "priors": topics.priors.numpy(),
            "boosts": topics.boosts.numpy(),
        },
        "scorer": {"weights": parts.scorer.weights.numpy(), "bias": parts.scorer.bias.numpy()},
        "mis": parts.mis.numpy().T,
        "profiles": _plain_sums(parts.profiles),
    }


def _mixture_state(parts: MainTopics) -> Content:
    evidence, space = parts.evidence, parts.space
    arrays = [part.numpy() for part in parts.coder or ()]
    return {
        "unknown_rate": parts.unknown_rate,
        "weighing": dict(zip(_WEIGHING, evidence.weighing, strict=True)),
        "grain": {"apart": parts.grain.apart, "sections": parts.grain.sections},
        "coder": parts.coder and dict(zip(_CODER, arrays, strict=True)),
        "mixture": {
            "weights": evidence.weights.numpy(),
            "bias": evidence.bias.numpy(),
            "directions": evidence.directions.numpy(),
            "level": evidence.level.numpy(),
            "overlaps": evidence.overlaps.numpy(),
            "points": parts.stats.points.numpy(),
        },
        "space": {
            "mean": space.mean.numpy(),
            "axes": space.axes.numpy(),
            "variances": space.variances.numpy(),
            "landmarks": space.landmarks.numpy(),
            "reach": space.reach.numpy(),
        },
    }


def _plain_sums(sums: TopicStats | None) -> Content | None:
    return sums and {
        "weight": sums.weight,
        "word_counts": sums.word_counts.numpy(),
        "counts": sums.counts.float().numpy(),
        "documents": sums.documents.numpy(),
    }


def _live_sums(saved: Content | None) -> Any:
    if saved is None:
        return None
    word_counts, counts, documents = (torch.from_numpy(saved[key]).double() for key in _SUM_SHAPES)
    return TopicStats(word_counts, saved["weight"], counts, documents, 0 * documents, 0 * documents)


def _topics(state: Content) -> Topics:
    shapes = _SHAPES | (_MIXTURE_SHAPES if "mixture" in state else _WORD_GROUP_SHAPES)
    for sums in filter(state.get, ("sums", "profiles")):
        shapes |= {f"{sums}.{key}": shape for key, shape in _SUM_SHAPES.items()}
    n_guided = state["strengths"].shape[-1]
    check_shapes(state, shapes, words=len(state["vocabulary"]), guided_and_others=n_guided + 1)
    forms = state["forms"] and Forms(
        state["forms"]["language"],
        frozenset(state["forms"]["function_words"]),
        frozenset(state["forms"]["stop_words"]),
    )
    vectoriser = Vectoriser(
        vocabulary=state["vocabulary"],
        own=live_vectorizer(state["vectorizer"]),
        phrases=state["phrases"],
        boilerplate=state["boilerplate"],
        forms=forms,
        edition=state["edition"],
        conjunctions=state["conjunctions"],
    )
    guidance = Guidance(*(torch.from_numpy(state[key]) for key in ("strengths", "barred", "finds")))
    parts = (
        _live_mixture(state, guidance, vectoriser.is_phrase)
        if "mixture" in state
        else _live_word_groups(state, guidance)
    )
    keys = ("tcs", "shares", "coherences", "only", "no_topic", "documents", "unanswered")
    return Topics(
        **layer_fields(state),
        vectoriser=vectoriser,
        layer=TopicLayer(parts, torch.from_numpy(state["owners"]), len(state["tcs"])),
        measures=TopicMeasures(*(state[key] for key in keys)),
        numbers=state["numbers"],
        dead=state["dead"],
        labels=state["labels"],
    )


def _live_word_groups(state: Content, guidance: Guidance) -> WordGroups:
    topics, scorer = tensors(state["topics"]), tensors(state["scorer"])
    params = TopicParams(
        parents=topics["parents"],
        log_ratios=topics["log_ratios"],
        absence_costs=topics["drifts"],
        priors=topics["priors"],
        boosts=topics["boosts"],
        given_length=state["given_length"],
    )
    scores, mis = Scorer(scorer["weights"], scorer["bias"]), torch.from_numpy(state["mis"]).T
    return WordGroups(
        guidance, params, scores, mis, *map(_live_sums, (state["sums"], state["profiles"]))
    )


def _live_mixture(state: Content, guidance: Guidance, phrases: torch.Tensor) -> MainTopics:
    mixture, space = tensors(state["mixture"]), tensors(state["space"])
    weighing = Weighing(*(float(state["weighing"][key]) for key in _WEIGHING))
    arrays = (mixture[key] for key in ("weights", "directions", "level", "overlaps", "bias"))
    return MainTopics(
        MixtureFamily(guidance, phrases, space["variances"], weighing),
        Space(*(space[key] for key in ("mean", "axes", "variances", "landmarks", "reach"))),
        MixtureStats(_live_sums(state["sums"]), mixture["points"]),
        Evidence._make([*arrays, weighing]),
        state["unknown_rate"],
        Grain(float(state["grain"]["apart"]), float(state["grain"]["sections"])),
        state["coder"] and Coder(*(torch.from_numpy(state["coder"][key]) for key in _CODER)),
    )


def _topics_from_1(state: Content) -> None:
    """Every topic was one part, text was read literally, and no counts were kept."""
    topics, n_topics = state["topics"], len(state["tcs"])
    check_shapes(state, {"topics.boosts": "words guided", "anchors": "anchors 2"})
    n_empty = n_topics - len(topics["priors"])
    topics["drifts"] = np.pad(topics["drifts"], ((0, n_empty), (0, 0)))
    topics["priors"] = np.pad(topics["priors"], (0, n_empty))  # which explain exactly nothing
    strengths = np.zeros_like(topics["boosts"])
    strengths[tuple(state.pop("anchors").T)] = 1
    state.update(forms=None, literal=True, sums=None, profiles=None, strengths=strengths)
    state.update(numbers=np.arange(n_topics), owners=np.arange(n_topics), only=np.zeros(n_topics))
    state.update(barred=np.zeros(np.add(strengths.shape, (0, 1)), bool))
    state.update(no_topic=np.nan, documents=np.nan)


def _topics_from_2(state: Content) -> None:
    """A text was one passage, words counted otherwise, and an anchor was only evidence."""
    state.update(edition=1 if state.pop("literal") else 2, conjunctions=None, labels={})
    state.update(finds=np.zeros_like(state["strengths"]), unanswered=np.nan)
    if "mixture" in state:
        state["weighing"] = dict(zip(_WEIGHING, (1.0, 2.4, 25.0, 2.0), strict=True))
        state.update(grain={"apart": 0.0, "sections": 1.0}, coder=None)


def _subject_state(layer: SubjectLayer) -> Content:
    own = {"columns": layer.topics, "groups": layer.parents, "mis": layer.own_mis}
    return layer_state(layer) | own | {"shares": layer.shares}


def _subjects(state: Content) -> SubjectLayer:
    state = {"shares": None} | state
    check_shapes(state, _BRANCH_SHAPES | {"shares": "factors"}, columns=len(state["columns"]))
    return SubjectLayer(
        **layer_fields(state),
        topics=state["columns"],
        parents=state["groups"],
        own_mis=state["mis"],
        shares=state["shares"],
    )


TOPICS = Schema(_topic_state, _topics, {1: _topics_from_1, 2: _topics_from_2})
SUBJECTS = Schema(_subject_state, _subjects, {})
