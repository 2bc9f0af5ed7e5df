"""The words of rating scales, in the languages that have stop words. All are model-labelled.

Entries are regular expressions for whole words in lower case, without accents or apostrophes.
"""

MIDDLES = """
    neither|neutral|neutraal|neutre|neutr[oa]|neutrale|indiff?erente?|weder|teils|noch|ни .* ни
    ni .* ni|ne .* ne|nem .* nem|niet .* niet|неитральн.*|mas o menos|mais ou menos|so so|no change
    half the time|maybe|tal ?vez|vielleicht|peut etre|forse|misschien
"""

# What is said to be high or low, from -3 to 3. An earlier line wins, so phrases come first.
HEADS = (
    (-3.0, "less than (a )?high school|no (formal |high school )?(schooling|education|diploma)"),
    (-2.0, "(primary|elementary|middle) school|some high school"),
    (-1.0, "high school|secondary school"),
    (0.0, "some college|associates?( degree)"),
    (1.0, "bachelors?|undergraduate degree|college (degree|graduate)"),
    (2.0, "masters|master degree|(post)?graduate degree"),
    (3.0, "doctorate|doctoral|phd"),
    (-3.0, "never|none|nooit|jamais|nie|niemals|mai|nunca|jamas|никогда"),
    (3.0, "always|all (of )?the time|constantly|altijd|toujours|immer|s(i)?empre|всегда|постоянно"),
    (-3.0, "^(had )?no (pain|symptoms?|problems?|difficulty|trouble|discomfort)$"),
    (3.0, "^unable( to( do)?)?$|cannot do( at all)?$"),
    (-1.5, "rarely|seldom|hardly ever|zelden|rarement|selten|raramente|di rado|редко|изредка"),
    (-1.5, "a little of the time|(rara|pocas|raras|poucas) ve(z|ces|zes)"),
    (-0.5, "occasionally|once in a while|af en toe|gelegentlich|occ?asionalmente"),
    (0.0, "sometimes|some of the time|soms|parfois|quelquefois|manchmal|a volte|talvolta|иногда"),
    (0.0, "qualche volta|(a|as|algunas|algumas) ve(ces|zes)|de vez e[nm] [cq]uando"),
    (1.0, "regelmatig|regularly"),
    (1.5, "often|frequently|vaak|souvent|oft|haufig|spesso|a menudo|fre[cq]uentemente|часто"),
    (1.5, "con frecuencia|(muchas|muitas) ve(ces|zes)"),
    (2.0, "usually|most of the time|meestal|meistens|обычно"),
    (-2.0, "terrible|awful|worst|lowest|pessim[oa]|pesim[oa]|ужасно"),
    (2.0, "excellente?|outstanding|best|highest|uitstekend|ausgezeichnet|ec?cell?ente|отлично"),
    (2.0, "ottim[oa]|otim[oa]"),
    (-1.0, "^(no|nee|non|nein|nao|нет|n)$"),
    (1.0, "yes|ja|oui|^(si|y)$|sim|да"),
    (-1.0, "oppose|against|false|(low|poor|weak|small|slow|hard)(er)?|bad|worse|less|below"),
    (-1.0, "difficult|negative(ly)?|decreased?|minor|mild|slecht|laag|moeilijk|mauvaise?|faible"),
    (-1.0, "difficile|faux|schlecht|niedrig|gering|schwierig|falsch|lehne|ablehnung|scars[oa]"),
    (-1.0, "cattiv[oa]|bass[oa]|fals[oa]|discordo|ruim|mau|baix[oa]|dificil|mal[oa]?|baj[oa]"),
    (-1.0, "плох.*|низк.*"),
    (1.0, "agree|satisfied|like(ly)?|approve|favou?r(abl[ey])?|important|happy|accurate|true"),
    (1.0, "good|support|(high|strong|large|fast)(er)?|better|more|above|easy|easier|positive(ly)?"),
    (1.0, "increased?|major|severe|eens|tevreden|goed|hoog|makkelijk|daccord|satisfaite?|bon(ne)?"),
    (1.0, "bien|elevee?|facile?|vrai|stimme|trifft|zustimmung|zufrieden|gut|hoch|leicht|richtig"),
    (1.0, "d?accordo|accord|soddisfatt[oa]|buon[oa]|alt[oa]|ver[oa]|concordo|satisfeit[oa]|bo[ma]"),
    (1.0, "acuerdo|satisfech[oa]|buen[oa]|соглас.*|хорош.*|высок.*"),
    (0.0, "average|fair|medium|moderate|same|ok|okay|acceptable|gemiddeld|redelijk|moyen(ne)?"),
    (0.0, "mittel(massig)?|medi[oa]|regular|razoavel|средн.*"),
)
# How much of it, as a multiple. An earlier line wins.
DEGREES = (
    (0.9, "almost|nearly|bijna|presque|fast(?= (nie|immer))|quasi|quase|casi|почти"),
    (0.3, "slightly|a little|mildly|een beetje|un peu|ein wenig|un poc?o?|um pouco|немного|слегка"),
    (0.5, "somewhat|some|partly|partially|tend to|probably|enigszins|eerder|plutot|eher|etwas"),
    (0.5, "teilweise|in parte|par[zc]ialmente|em parte|algo|скорее|отчасти|частично"),
    (0.7, "moderately|matig|moyennement|moderement|massig|modera[dt]amente|умеренно"),
    (0.8, "fairly|quite|rather|mostly|pretty|tamelijk|vrij|assez|ziemlich|uberwiegend|abbastanza"),
    (0.8, "piuttosto|bastante|довольно"),
    (1.8, "extremely|completely|totally|entirely|absolutely|definitely|at all|a great deal"),
    (1.8, "very (much|strongly)|helemaal|volledig|uiterst|tout a fait|du tout|totalement"),
    (1.8, "extremement|completement|voll(ig|kommen)?|uberhaupt|gar|ausserst|del tutto|affatto"),
    (1.8, "(total|completa|e[sx]trema(da)?|ass?oluta|plena)mente|moltissimo|muchisimo"),
    (1.8, "полностью|совершенно|абсолютно|совсем|краине"),
    (1.4, "very|strongly|highly|much|a lot|zeer|heel|erg|sterk|veel|tres|beaucoup|fortement|sehr"),
    (1.4, "stark|molto|fortemente|muito|muy|mucho|очень"),
)
NEGATIONS = "do not|does not|not|no|non|dont|doesnt|niet|pas|nicht|nao|не"
FULL_NEGATIONS = "not at all|nada|per (niente|nulla)|niente"
NOT_VERY = "not (very|too|so|really|much)|niet (zo|erg)|pas tres|nicht (sehr|so)|no muy|не очень"
WEAK_NEGATIONS = """
    (?<!a )little|hardly|barely|weinig|(?<!un )(peu|poco)|(?<!ein )wenig(er)?|kaum|(?<!um )pouco
    мало
"""
NEGATIVE_PREFIXES = ("un", "in", "im", "ir", "il", "dis", "des", "non", "on", "me", "mal", "не")
FILLERS = "a|an|or|the|of|to|me|bit|too|so|really|en|de|mee|zu|und|ganz"

# Around the numbers of a band, such as "under 18" or "65 or older".
BELOW = """
    under|below|(less|fewer|younger) than|up to|onder|(minder|jonger) dan|moins de|unter|bis
    weniger als|meno di|fino a|men(os|or) de|ate|hasta|до|менее|меньше|младше
"""
ABOVE = """
    over|above|(more|older|greater) than|boven|(meer|ouder) dan|plus de|uber|mehr als|oltre|piu di
    (mais|mas|mayor|acima) de|более|больше|старше|свыше
"""
BEFORE_BAND = "between|from|about|aged?|entre|de|von|ab|tra|da|van|от|usd|eur|gbp|r"
DAYS = {"minute": 1 / 1440, "hour": 1 / 24, "day": 1, "week": 7, "month": 30, "year": 365}
SPELLED_OUT = {
    "once": "1",
    "twice": "2",
    "(several|a few) times": "3",
    "daily|every day": "1 a day",
    "weekly|every week": "1 a week",
    "monthly|every month": "1 a month",
    "yearly|annually|every year": "1 a year",
}
