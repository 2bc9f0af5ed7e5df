"""Finding the header among a table's first rows: titles above it, and second rows below it."""

import re
from dataclasses import dataclass, field
from itertools import pairwise

from corexq.common.cells import MARKS, answer_key
from corexq.common.numbers import are_numbers, as_number
from corexq.common.wording import is_non_answer
from corexq.files.notes import Notes, counted, shorten

Row = list[str]
SAMPLE_ROWS = 300  # room for any titles, and for enough data to compare the header with
_MOST_CELLS = 0.7  # a clear majority of a row's cells, which allows for some rare answers
_YEARS = range(1900, 2100)  # as they name columns
_CLOSING = re.compile(
    r"(?i)\W*(end of (the )?(file|data|report|export|table)|eof|\d+ rows?( \w+ed)?)\W*|\x1a"
)
# What SurveyMonkey writes under a question that has one column.
_WHOLE_QUESTION = {"response", "open-ended response", ""}


@dataclass
class Header:
    """Where the data start, and what each column is called."""

    start: int  # position of the first row after the header
    names: Row  # "" where a column has no name
    labels: Row = field(default_factory=list)  # wording, where the export has it
    # For each question that spans several columns, the option in each of them.
    questions: list[dict[int, str]] = field(default_factory=list)
    qualtrics: bool = False


def find_header(sample: list[Row], notes: Notes) -> Header:
    """Read the header from the first rows of a table, at least one of which is not blank."""
    positions = [position for position, row in enumerate(sample) if is_filled(row)]
    rows = [[cell.strip() for cell in sample[position]] for position in positions]
    top = _count_titles(rows)
    if top:
        first = shorten(next(filter(None, rows[0])), 40)
        notes.add(f'Skipped {counted(top, "row")} above the header, from "{first}".')
    header = _read_header(rows[top:], notes)
    used = top + header.start
    header.start = positions[used - 1] + 1 if used else 0
    return header


def is_filled(row: Row) -> bool:
    """Whether any cell holds more than spaces."""
    return any(cell.strip() for cell in row)


def is_closing_line(row: Row) -> bool:
    """Whether a row only says that the file ends, as Gorilla's last one does."""
    return bool(_CLOSING.fullmatch(" ".join(row).strip()))


def _n_filled(row: Row) -> int:
    return sum(map(bool, row))


def _count_titles(rows: list[Row]) -> int:
    """Titles and export details are the leading rows that are much emptier than the table's."""
    counts = sorted(map(_n_filled, rows))
    full = counts[len(counts) * 9 // 10]  # not the fullest, which may have stray cells
    for top, row in enumerate(rows):
        filled = _n_filled(row)
        sparse = filled < full and filled <= max(2, full / 2) and any(row[: full - 1 or 1])
        if _is_split_header(rows[top:]) or not (sparse or len(row) < full - 1):
            break
    # A header with many blank cells passes for a title, but then data follow it.
    if top and _n_filled(rows[top - 1]) > 1 and _is_data(rows[top], rows[top + 1 :]):
        return top - 1
    if top and _n_filled(rows[top - 1]) == full - 1 and _names_numbers(*rows[top - 1 :]):
        return top - 1
    return top


def _names_numbers(names: Row, first: Row, *below: Row) -> bool:
    """Whether a row has a word over a column of numbers, and the next cannot be the header.

    In a narrow table, a header with one blank cell is as empty as a title.
    """
    rest = list(below)
    if len(names) != len(first) or names[0].endswith(":"):
        return False
    if _odd_words(first, _verdicts(first, rest)):
        return False
    named = [as_number(first[p]) for p in _odd_words(names, _verdicts(names, rest))]
    return any(number is not None and number not in _YEARS for number in named)


def _read_header(rows: list[Row], notes: Notes) -> Header:
    """Interpret the leading rows. `start` counts the rows used."""
    if _is_split_header(rows):
        notes.add("The two header rows were joined, as in a SurveyMonkey export.")
        return _join_split_header(rows[0], rows[1])
    for n_above in (2, 1):
        if len(rows) > n_above and any(cell.startswith('{"ImportId"') for cell in rows[n_above]):
            notes.add("Read as a Qualtrics export: the rows under the header are not answers.")
            return _with_wording(rows[0], rows[n_above - 1], n_above + 1, qualtrics=True)
    if _is_data(rows[0], rows[1:]):
        notes.add("The first row looks like data, so the columns are named by their positions.")
        return Header(0, [""] * len(rows[0]))
    if len(rows) < 3 or not _is_second_header(rows[1], rows[2:]):
        return Header(1, rows[0])
    first, second = (len(set(filter(None, row))) for row in rows[:2])
    if first < second == len(rows[1]):
        notes.add("The first row holds group headings, so the names come from the second.")
        return Header(2, rows[1])
    if second <= _n_filled(rows[1]) / 2:
        notes.add("Skipped the row under the header, which holds units or types.")
        return Header(2, rows[0])
    notes.add("The row under the header was read as the questions' wording.")
    if rows[0][0] == "V1" and rows[1][0] == "ResponseID":
        # Qualtrics' legacy format has the names of its own columns in the second row.
        pairs = zip(rows[0], rows[1], strict=False)
        names = [own if re.fullmatch(r"V\d+", name) else name for name, own in pairs]
        return _with_wording(names, rows[1], 2, qualtrics=True)
    return _with_wording(rows[0], rows[1], 2, qualtrics=False)


def _is_split_header(rows: list[Row]) -> bool:
    """Questions in one row, each over its first column, and their options in the next."""
    if len(rows) < 2 or len(rows[0]) != len(rows[1]) or _n_filled(rows[0]) < 2:
        return False
    questions, options = rows[:2]
    if not questions[0] or not any(options):
        return False
    pairs = list(zip(questions, options, strict=True))
    n_marks = sum(option.casefold() in _WHOLE_QUESTION for option in options if option)
    if n_marks >= (2 if options[0] else 1) and not any("Response" in row for row in rows[2:]):
        return True
    spans = any(option and not question for question, option in pairs)
    return spans and not options[0] and all(map(any, pairs)) and not _is_data(options, rows[2:])


def _join_split_header(headings: Row, options: Row) -> Header:
    names: Row = []
    questions: list[dict[int, str]] = []
    question = ""
    for position, (heading, option) in enumerate(zip(headings, options, strict=True)):
        if heading:
            question = heading
            questions.append({})
        if option.casefold() in _WHOLE_QUESTION:
            names.append(heading)
        else:
            questions[-1][position] = option
            names.append(f"{question} - {option}")
    return Header(2, names, list(names), questions)


def _with_wording(names: Row, wording: Row, n_rows: int, qualtrics: bool) -> Header:
    """Qualtrics names the columns of one question Q5_1, Q5_2, worded "question - option"."""
    questions: dict[str, dict[int, str]] = {}
    labels = [label.replace(" - Selected Choice", "") for label in wording]
    for position, (name, label) in enumerate(zip(names, labels, strict=False)):
        question, _, option = label.rpartition(" - ")
        if question and (stem := re.fullmatch(r"(.+)_\d+", name)):
            questions.setdefault(stem[1], {})[position] = option
    return Header(n_rows, names, labels, list(questions.values()), qualtrics)


def _is_data(row: Row, below: list[Row]) -> bool:
    """Whether a first row is like the rows below it, so that the table has no header."""
    numbers = [number for cell in row if (number := as_number(cell)) is not None]
    steps = [b - a for a, b in pairwise(numbers)]
    # Numbers that name columns, such as years or doses, rise from left to right.
    if set(steps) == {1} or (len(steps) > 2 and min(steps) > 0) or _numbers_questions(row):
        return False
    verdicts = _verdicts(row, below)
    if any(_is_numeric(position, below) for position in _odd_words(row, verdicts)):
        return False
    return sum(verdicts.values()) > _MOST_CELLS * len(verdicts)


def _numbers_questions(row: Row) -> bool:
    """Whether cells count up as sections and items do: 1.9, 1.10, 2.1."""
    found = (re.fullmatch(r"(\d+)[.,](\d+)", cell) for cell in row)
    pairs = [(int(each[1]), int(each[2])) for each in found if each]
    return len(pairs) > 2 and all(
        after in ((section, item + 1), (section + 1, 1))
        for (section, item), after in pairwise(pairs)
    )


def _is_second_header(row: Row, below: list[Row]) -> bool:
    """Whether a row holds words where nearly all columns have numbers or a few set answers."""
    if not "".join(row).strip("-="):
        return True
    verdicts = _verdicts(row, below)
    odd = _odd_words(row, verdicts)
    # A word among numbers says more than a rare answer does. One such word could be a slip.
    evidence = sum(2 if _is_numeric(position, below) else 1 for position in odd)
    words = {row[position] for position in odd}
    # One word throughout is a refusal to answer, unless it looks like a unit.
    is_heading = len(words) > 1 or not row[0] or all(word[0] in "([" for word in words)
    is_heading = is_heading and not all(map(is_non_answer, words))
    return is_heading and evidence >= 4 and len(odd) > _MOST_CELLS * len(verdicts)


def _odd_words(row: Row, verdicts: dict[int, bool]) -> list[int]:
    odd = (position for position, fits in verdicts.items() if not fits)
    return [p for p in odd if as_number(row[p]) is None and answer_key(row[p]) not in MARKS]


def _is_numeric(position: int, rows: list[Row]) -> bool:
    return bool(are_numbers({row[position] for row in rows if position < len(row)}).any())


def _verdicts(row: Row, below: list[Row]) -> dict[int, bool]:
    """For each cell of `row` whose column is regular enough to tell, whether it fits in there."""
    verdicts = {}
    below = [other for other in below if other != row]
    for position, cell in enumerate(row[:200]):  # a corner of a large table is evidence enough
        texts = [other[position] for other in below[:100] if position < len(other)]
        keys = {text: answer_key(text) for text in set(texts)}
        column = [keys[text] for text in texts if keys[text] not in MARKS]
        if not cell or not column:
            continue
        distinct = set(column)
        numbers = [number for key in distinct if (number := as_number(key)) is not None]
        if len(numbers) == len(distinct):
            number = as_number(cell)
            verdicts[position] = number is not None and min(numbers) <= number <= max(numbers)
        elif 1 < len(distinct) <= len(column) / 4:  # set answers, each of which recurs
            verdicts[position] = answer_key(cell) in distinct
    return verdicts
