"""Words that carry no topic. All lists but scikit-learn's English one are model-labelled."""

from collections.abc import Mapping

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

# A language is taken to be present when its list has this share of the corpus's words.
_TELLING_SHARE = 0.04
_TELLING_WORDS = 4

# scikit-learn's list has some words that people do write about, and lacks halves of contractions.
_CONTENT = """amount bill call cry describe detail empty fill fire front full interest mill move
    name serious show side sincere system thick thin top bottom"""
_FRAGMENTS = """ain aren couldn did didn does doesn doing don dont hadn hasn haven having isn just
    ll shouldn ve wasn weren won wouldn"""
# How people ask, whatever they ask about. These go together, as in "the best way to use".
_FILLER = """able actually anybody best better cant didnt doesnt getting gets going good got hello
    hey hi im isnt ive know let like lot lots make makes making maybe need needed needs ok okay
    possible really tell thank thanks thing things think tried try trying use used uses using want
    wanted wants way ways whats wondering wont"""
_ENGLISH = (ENGLISH_STOP_WORDS - set(_CONTENT.split())) | {*_FRAGMENTS.split(), *_FILLER.split()}
# These may end a phrase, as in "top up".
PARTICLES = ("back", "down", "off", "out", "up")

_OTHERS = {
    "Dutch": """aan al als ben bij daar dan dat de deze die dit door dus een en er geen had heb
        hebben heeft het hij hoe hun ik in is je kan maar me meer met mij mijn na naar niet nog nu
        of om ook op over te toch toen tot uit van veel voor want waren was wat we wel werd wij
        worden wordt zal ze zich zij zijn zo zou""",
    "French": """ai au aussi aux avait avec avez avons ce cela ces cet cette comme dans de des donc
        dont du elle elles en est et eu il ils je la le les leur leurs lui ma mais me mes moi mon
        même ne nos notre nous on ont ou où par pas plus pour qu quand que qui sa sans se ses si
        son sont sous suis sur ta te tous tout toute toutes très tu un une vos votre vous ça était
        été être""",
    "German": """aber alle als am an auch auf aus bei beim bin bis da dann das dass dem den denn der
        des die diese dieser dieses doch du durch ein eine einem einen einer eines er es für gegen
        habe haben hat hatte ich ihm ihr ihre im in ist kann kein keine man mehr mein meine mich
        mir mit nach nicht noch nur ob oder schon sehr sein seine sich sie sind so um und uns
        unter vom von vor war waren was wenn werden wie wir wird wurde zu zum zur über""",
    "Italian": """ad agli ai al alla alle anche che chi ci come con cui da dal dalla degli dei del
        dell della delle di ed era essere gli ha hanno ho il in io la le lei lo loro lui ma mi mia
        mio molto ne nei nel nell nella noi non per perché più quando quello questa questo se si
        sia sono stato su sua sul sulla suo tra tutti tutto un una uno""",
    "Portuguese": """ao aos as até com como da das de do dos ela elas ele eles em entre era essa
        esse esta este está estão eu foi há isso já mais mas me meu minha muito na nas no nos num
        numa não nós os ou para pela pelo por porque quando que se sem ser seu sua são só também
        tem um uma você""",
    "Russian": """без бы был была были было быть вот все всё вы где да для до его ее если есть еще
        ещё её же за из или им их как когда ко кто ли меня мне мы на над не него нет ни но ну об
        он она они оно от очень по под при со так также там то тоже только ты уже чем что чтобы
        эта эти это этого этом этот""",
    "Spanish": """al algo aunque como con cuando de del desde donde el ella ellos en entre era es
        esa ese eso esta este esto estos está están fue ha han hasta hay la las le les lo los me mi
        mis mucho muy más ni no nos otra otro para pero por porque que qué se ser si sido sin
        sobre son su sus sí también te tiene todo todos tu un una unas uno unos ya yo él""",
}


def function_words(counts: Mapping[str, float]) -> frozenset[str]:
    """The function words of English and of the other languages that `counts` shows."""
    others = (_OTHERS[language].split() for language in _other_languages(counts))
    return frozenset(_ENGLISH).union(*others)


def main_language(counts: Mapping[str, float]) -> str:
    """The language with the most function words in `counts`, as Snowball names it."""
    others = _other_languages(counts)
    foreign = {word for language in others for word in _OTHERS[language].split()}
    totals = {"English": sum(counts.get(word, 0) for word in _ENGLISH - foreign)} | others
    return max(totals, key=totals.__getitem__).lower()


def _other_languages(counts: Mapping[str, float]) -> dict[str, float]:
    """Those that are present, each with the count of its function words."""
    found, total = {}, sum(counts.values())
    for language, listed in _OTHERS.items():
        own = [counts[word] for word in listed.split() if word in counts and word not in _ENGLISH]
        if len(own) >= _TELLING_WORDS and sum(own) >= _TELLING_SHARE * total:
            found[language] = sum(own)
    return found
