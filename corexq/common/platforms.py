"""The columns that survey platforms add to the answers. The lists of names are model-labelled."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

PLATFORM = "recorded by the survey platform"


class _Platform(NamedTuple):
    """Patterns for names in lower case, with "_" for whatever stands between words."""

    signs: str  # an export has at least two such columns
    others: str  # names that could be questions in any other table


_PLATFORMS = {
    "Qualtrics and SurveyMonkey": _Platform(
        "(start|end|recorded)_?date|respon(se|dent)_?id|ip_?address|collector_?id|response_?set",
        "status|response_type|progress|finished|external_?(data_?)?reference|user_?language"
        "|recipient_?(last_?name|first_?name|email)|distribution_?channel|email_?address"
        "|(first|last)_?name|custom_?data(_?1)?|.*_(browser|version|operating_system|resolution)",
    ),
    "LimeSurvey": _Platform(
        "submitdate|date_submitted|last_?page|start_?language|datestamp|date_last_action",
        r"id|response_id|seed|token|startdate|date_started|ipaddr|ip_address|refurl|referrer_url"
        r"|total_time|(group|question)_time_.*|grouptime\d+|.*[a-z\d]time",
    ),
    "REDCap": _Platform(
        "(record|study)_id|redcap_.*|.*_timestamp|.*_complete|complete",
        r"event_name|repeat_(instrument|instance)|survey_identifier|complete_\d+",
    ),
    "Kobo and ODK": _Platform(
        "_(id|uuid|submission_time|validation_status|status|index|submitted_by)|deviceid"
        "|submissiondate|(meta_)?instanceid",
        "start|end|today|username|simserial|subscriberid|phonenumber|audit(_url)?|key"
        "|_(notes|tags|version|xform_id)|_.*_(latitude|longitude|altitude|precision)",
    ),
    "Microsoft Forms": _Platform(
        "(start|completion|last_modified)_time",
        "id|email|name|language|total_points|quiz_feedback|(points|feedback)_.*",
    ),
    "Google Forms": _Platform("timestamp|email_address|username", "(total_)?score"),
}
# No question is called so, whatever else the table holds.
_ALWAYS = re.compile(
    r"(.*_)?((first|last)_click|page_submit)|.*(_t|tim(er|ing).*)_click_count|.*_display_order.*"
    r"|(q|fl_|block)\d\w*_do(_.*)?|do_(q|br|bl)_.*|location_?(latitude|longitude|accuracy)"
    r"|duration_in_seconds|q_(recaptcha|relevantid|totalduration|ballotbox).*|interviewtime"
    r"|redcap_.*"
)


def platform_columns(names: Collection[Any], labels: Mapping[Any, str] | None = None) -> list[Any]:
    """The dates, timers, display orders, addresses and the like, by name or by wording."""
    keys = {name: _key(name) for name in names}
    found = {
        name
        for name, key in keys.items()
        if _ALWAYS.fullmatch(key) or (labels and _ALWAYS.fullmatch(_key(labels.get(name, ""))))
    }
    timers = {keys[name].removesuffix("_page_submit") for name in found}
    found |= {name for name, key in keys.items() if key.removesuffix("_click_count") in timers}
    for signs, others in _PLATFORMS.values():
        telling = set(filter(re.compile(signs).fullmatch, keys.values()))
        if _tell_an_export(telling):
            own = re.compile(f"{signs}|{others}")
            found |= {name for name, key in keys.items() if own.fullmatch(key)}
    return [name for name in names if name in found]


def _tell_an_export(signs: set[str]) -> bool:
    """Any table of contracts or tasks has a start and an end date, or steps that are complete."""
    return len(signs) > 1 and not all(sign.endswith(("date", "complete")) for sign in signs)


def _key(name: Any) -> str:
    return re.sub(r"[\W_]+", "_", str(name).lower()).rstrip("_")
