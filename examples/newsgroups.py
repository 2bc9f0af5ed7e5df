"""Topics, anchors and a topic tree from the 20 Newsgroups posts.

    python examples/newsgroups.py [FOLDER] [--out newsgroups.svg]

FOLDER holds train.jsonl.gz and test.jsonl.gz, with the fields `text` and `group`. Without it,
scikit-learn downloads the posts.
"""

import argparse
from pathlib import Path

import pandas as pd
from sklearn.datasets import fetch_20newsgroups

import corexq as cq


def read_posts(folder: Path | None, split: str) -> pd.DataFrame:
    """The `text` and `group` of the posts in "train" or "test"."""
    if folder is not None:
        return pd.read_json(folder / f"{split}.jsonl.gz", lines=True)
    posts = fetch_20newsgroups(subset=split, remove=("headers", "footers", "quotes"))
    return pd.DataFrame(
        {"text": posts.data, "group": [posts.target_names[g] for g in posts.target]}
    )


def main() -> None:
    parser = argparse.ArgumentParser(description="Topics of the 20 Newsgroups posts.")
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--out", type=Path, default=Path("newsgroups.svg"))
    arguments = parser.parse_args()
    splits = [read_posts(arguments.folder, split) for split in ("train", "test")]
    posts = pd.concat(splits, ignore_index=True)

    anchors = {"space": ["nasa", "space shuttle"], "motorcycles": ["bike", "motorcycle"]}
    model = cq.TopicModel(20, anchors=anchors).fit(posts["text"])
    print(model.topic_info(6).to_string(float_format="{:.2f}".format), end="\n\n")
    shares = model.prevalence(posts["text"], by=posts["group"])
    print(shares[list(anchors)].to_string(float_format="{:.0%}".format), end="\n\n")
    print(model.explain("The space shuttle reached orbit today").round(2), end="\n\n")

    tree = cq.CorExTree(layers=(cq.TopicModel(50), 8, 1)).fit(posts["text"])
    topics, branches = tree.layers_[:2]
    leading = pd.Series([" ".join(words) for words in topics.topic_words(2)])
    for branch, members in leading.groupby(branches.groups_):
        print("no branch:" if branch == -1 else f"branch {branch}:", ", ".join(members))
    tree.draw().save(arguments.out)
    print(f"\nThe tree is drawn in {arguments.out}.")


if __name__ == "__main__":
    main()
