import numpy as np
import pytest

from corexq.common.wording import is_non_answer, word_ranks

RISING = """
Strongly disagree|Disagree|Somewhat disagree|Neither agree nor disagree|Agree|Strongly agree
Very unfavorably|Somewhat unfavorably|Neither favorably nor unfavorably (neutral)|Very favorably
Very ineffective|Ineffective|Average|Effective|Very effective
StronglyDisagree|Disagree|Agree|StronglyAgree
Very irrelevant|Irrelevant|Relevant|Highly relevant
Never|Almost never|Rarely|Sometimes|Fairly often|Often|Very often|Almost always|Always
Very slightly or not at all|A little|Moderately|Quite a bit|Extremely
Not at all tired|Not very tired|Somewhat tired|Very tired
Not difficult at all|Somewhat difficult|Very difficult|Extremely difficult
Very difficult|Difficult|Easy|Very easy
Very poor|Poor|Fair|Good|Very good|Excellent
None|Mild|Moderate|Severe|Very severe
Strongly disagree|Disagree|Not sure|Agree|Strongly agree
Definitely not|Probably not|Probably|Definitely
No|Yes
Unchecked|Checked
Helemaal oneens|Oneens|Neutraal|Eens|Helemaal eens
Zeer ontevreden|Ontevreden|Tevreden|Zeer tevreden
Pas du tout d’accord|Plutôt pas d'accord|Ni d'accord ni pas d'accord|D'accord|Tout à fait d'accord
Jamais|Rarement|Parfois|Souvent|Toujours
Stimme überhaupt nicht zu|Stimme eher nicht zu|Teils/teils|Stimme eher zu|Stimme voll und ganz zu
Trifft gar nicht zu|Trifft nicht zu|Trifft zu|Trifft völlig zu
Nie|Fast nie|Selten|Manchmal|Oft|Fast immer|Immer
Sehr unwichtig|Unwichtig|Wichtig|Sehr wichtig
Fortemente in disaccordo|In disaccordo|Neutrale|D'accordo|Molto d'accordo
Per niente|Poco|Abbastanza|Molto|Moltissimo
Discordo totalmente|Discordo|Nem concordo nem discordo|Concordo|Concordo totalmente
Totalmente en desacuerdo|En desacuerdo|Neutral|De acuerdo|Totalmente de acuerdo
Nada satisfecho|Poco satisfecho|Bastante satisfecho|Muy satisfecho
Muy malo|Malo|Regular|Bueno|Muy bueno
Никогда|Редко|Иногда|Часто|Всегда
Полностью не согласен|Скорее не согласен|Нейтрально|Скорее согласен|Полностью согласен
Under 18|18-29|30-44|45-60|> 60
$0 - $24,999|$25,000 - $49,999|$100,000 - $149,999|$150,000+
Less than 6 months|6-11 months|1-2 years|More than 10 years
Never|Once a month|2-3 times a month|Once a week|Daily
1 - Täysin eri mieltä|2|3|4|5 - Täysin samaa mieltä
Strongly disagree|2|3|4|Strongly agree
Less than high school degree|High school degree|Some college or Associate degree|Graduate degree
"""


@pytest.mark.parametrize("scale", RISING.strip().splitlines())
def test_worded_scales_rise(scale):
    answers = tuple(scale.split("|"))
    assert (np.diff(word_ranks(answers)) > 0).all(), word_ranks(answers)
    assert not any(map(is_non_answer, answers))


@pytest.mark.parametrize(
    "choices",
    [
        "Female|Male",
        "Site 1|Site 2|Site 3",
        "1|2|3",
        "Very liberal|Liberal|Moderate|Conservative|Very conservative",
        "High Street|Station|Harbour|Airport",
        "Ei koskaan|Harvoin|Joskus|Usein|Aina",
    ],
)
def test_no_order_is_invented(choices):
    assert np.isnan(word_ranks(tuple(choices.split("|")))).all()


@pytest.mark.parametrize(
    "phrase", ["Don’t know", "Unfamiliar (N/A)", "Weiß nicht", "NS/NC", "Затрудняюсь ответить"]
)
def test_non_answers(phrase):
    assert is_non_answer(phrase)
