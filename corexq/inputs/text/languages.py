"""A corpus's languages, and what each brings: function words, conjunctions and a stemmer.

Function words are those of stopwords-iso, and scikit-learn's for English. Lists written here are
model-labelled.
"""

from collections.abc import Mapping, Sequence
from functools import cache

import Stemmer
import stopwordsiso
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from corexq.inputs.text.tokens import is_word, normalised

# A language is taken to be present when its list has this share of the corpus's words. No word
# counts for more than a quarter of that, or "war" and "die" would make English German.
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

# For these, stopwords-iso also lists what answers are about: "trabajo", "schlecht", "lavoro".
_SHORTER_LISTS = {
    "nl": """aan al als ben bij daar dan dat de deze die dit door dus een en er geen had heb
        hebben heeft het hij hoe hun ik in is je kan maar me meer met mij mijn na naar niet nog nu
        of om ook op over te toch toen tot uit van veel voor want waren was wat we wel werd wij
        worden wordt zal ze zich zij zijn zo zou""",
    "fr": """ai au aussi aux avait avec avez avons ce cela ces cet cette comme dans de des donc
        dont du elle elles en est et eu il ils je la le les leur leurs lui ma mais me mes moi mon
        même ne nos notre nous on ont ou où par pas plus pour qu quand que qui sa sans se ses si
        son sont sous suis sur ta te tous tout toute toutes très tu un une vos votre vous ça était
        été être""",
    "de": """aber alle als am an auch auf aus bei beim bin bis da dann das dass dem den denn der
        des die diese dieser dieses doch du durch ein eine einem einen einer eines er es für gegen
        habe haben hat hatte ich ihm ihr ihre im in ist kann kein keine man mehr mein meine mich
        mir mit nach nicht noch nur ob oder schon sehr sein seine sich sie sind so um und uns
        unter vom von vor war waren was wenn werden wie wir wird wurde zu zum zur über""",
    "it": """ad agli ai al alla alle anche che chi ci come con cui da dal dalla degli dei del
        dell della delle di ed era essere gli ha hanno ho il in io la le lei lo loro lui ma mi mia
        mio molto ne nei nel nell nella noi non per perché più quando quello questa questo se si
        sia sono stato su sua sul sulla suo tra tutti tutto un una uno""",
    "pt": """ao aos as até com como da das de do dos ela elas ele eles em entre era essa
        esse esta este está estão eu foi há isso já mais mas me meu minha muito na nas no nos num
        numa não nós os ou para pela pelo por porque quando que se sem ser seu sua são só também
        tem um uma você""",
    "ru": """без бы был была были было быть вот все всё вы где да для до его ее если есть еще
        ещё её же за из или им их как когда ко кто ли меня мне мы на над не него нет ни но ну об
        он она они оно от очень по под при со так также там то тоже только ты уже чем что чтобы
        эта эти это этого этом этот""",
    "es": """al algo aunque como con cuando de del desde donde el ella ellos en entre era es
        esa ese eso esta este esto estos está están fue ha han hasta hay la las le les lo los me mi
        mis mucho muy más ni no nos otra otro para pero por porque que qué se ser si sido sin
        sobre son su sus sí también te tiene todo todos tu un una unas uno unos ya yo él""",
}
# Snowball's names. Its Serbian stemmer reads both scripts, and suits Croatian too.
_STEMMERS = """ar:arabic ca:catalan cs:czech da:danish de:german el:greek en:english eo:esperanto
    es:spanish et:estonian eu:basque fa:persian fi:finnish fr:french ga:irish hi:hindi hr:serbian
    hu:hungarian hy:armenian id:indonesian it:italian lt:lithuanian ms:indonesian nl:dutch
    no:norwegian pl:polish pt:portuguese ro:romanian ru:russian sr:serbian st:sesotho sv:swedish
    tr:turkish"""
# "And" and "but", which begin a new clause.
_CONJUNCTIONS = """af:en,maar bg:и,но ca:i,però cs:a,ale da:og,men de:und,aber el:και,αλλά
    en:and,but es:y,pero et:ja,aga fi:ja,mutta fr:et,mais hi:और,लेकिन hr:i,ali hu:és,de
    id:dan,tetapi,tapi it:e,ma lt:ir,bet lv:un,bet ms:dan,tetapi
    nl:en,maar no:og,men pl:i,ale pt:e,mas ro:și,şi,dar ru:и,но sk:a,ale
    sl:in,ampak sr:i,ali,и,али sv:och,men tr:ve,ama uk:і,але vi:và,nhưng"""
# Serbian has no list. It differs from Croatian's in a few words, and may be in Cyrillic.
_SERBIAN = "šta ko gde zašto pre posle uvek ovde ovo takođe zbog mnogo veoma treba može"
_CYRILLIC = str.maketrans("abcčćdđefghijklmnoprsštuvzž", "абцчћдђефгхијклмнопрсштувзж")


def languages_of(counts: Mapping[str, float]) -> list[str]:
    """The ISO codes of those that words with these counts are in, the main one first.

    Each in turn is the one whose function words cover most of what the others have left.
    """
    left = {word: count for word, count in counts.items() if is_word(word)}
    needed, found = _TELLING_SHARE * sum(left.values()), []
    while left:
        own = {code: [left[w] for w in words & left.keys()] for code, words in _lists().items()}
        telling = [
            code
            for code, each in own.items()
            if sum(min(_TELLING_WORDS * n / needed, 1) for n in each) >= _TELLING_WORDS
        ]
        if not telling:
            break
        found.append(max(telling, key=lambda code: sum(own[code])))
        left = {word: count for word, count in left.items() if word not in _lists()[found[-1]]}
    return found or ["en"]


def function_words(languages: Sequence[str]) -> frozenset[str]:
    """Those of the languages, and of English, which turns up in any corpus."""
    return frozenset(_ENGLISH).union(*(_lists()[code] for code in languages))


def conjunctions(languages: Sequence[str]) -> tuple[str, ...]:
    """Those of the main language. Danish "men" or Czech "a" must not cut English beside them."""
    return tuple(filter(None, _table(_CONJUNCTIONS).get(languages[0], "").split(",")))


def stemmer_of(languages: Sequence[str]) -> str | None:
    """Snowball's name for the main language, if it has a stemmer."""
    name = _table(_STEMMERS).get(languages[0])
    return name if name in Stemmer.algorithms() else None


def _table(entries: str) -> dict[str, str]:
    return dict(entry.split(":") for entry in entries.split())


@cache
def _lists() -> dict[str, frozenset[str]]:
    """English comes first, so that it wins a tie."""
    lists = {"en": frozenset(_ENGLISH)}
    for code in sorted(stopwordsiso.langs() - {"en"}):
        words = _SHORTER_LISTS.get(code, "").split() or stopwordsiso.stopwords(code)
        lists[code] = frozenset(map(normalised, words))
    latin = lists["hr"] | set(_SERBIAN.split())
    cyrillic = {word.translate(_CYRILLIC).replace("нј", "њ") for word in latin}
    return lists | {"sr": latin | cyrillic}
