"""The five personality traits, from the answers of 19,719 people to 50 questions.

    python examples/big5.py [DATA_FOLDER] [--out big5.svg]

The folder (by default COREXQ_DATA) holds big5/data.csv, which is the BIG5 set of the Open-Source
Psychometrics Project, and big5/labels.csv with the `column` and `label` of each item.
"""

import argparse
import os
from pathlib import Path

import corexq as cq


def main() -> None:
    parser = argparse.ArgumentParser(description="Find the Big-5 traits in a real survey.")
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("COREXQ_DATA"))
    parser.add_argument("--out", type=Path, default=Path("big5.svg"))
    options = parser.parse_args()
    if options.data is None or not (options.data / "big5").is_dir():
        parser.error("Give the folder that holds big5/, or set COREXQ_DATA.")
    answers = cq.read_table(options.data / "big5/data.csv").loc[:, "E1":"O10"]
    wording = cq.read_table(options.data / "big5/labels.csv").set_index("column")["label"]

    model = cq.CorExTree(missing=0).fit(answers)
    traits = model.layers_[0]
    print(traits.summary().round(2).to_string(), end="\n\n")

    short = traits.short_form(answers, n_items=15)
    print("Fifteen questions that say nearly as much as fifty:")
    print(short.assign(wording=short["column"].map(wording)).round(2).to_string(), end="\n\n")

    model.draw(labels=wording).save(options.out)
    print(f"The tree is drawn in {options.out}.")


if __name__ == "__main__":
    main()
