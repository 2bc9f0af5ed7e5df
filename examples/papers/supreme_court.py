"""Linguistic coordination in the US Supreme Court, before and after conditioning on length.

After Gao, Ver Steeg and Galstyan, "Understanding confounding effects in linguistic coordination"
(arXiv:1412.0696). The turns come from Oyez (oyez.org, CC BY-NC), as a CSV file with the columns
conversation, section, speaker, role and text.

    python examples/papers/supreme_court.py utterances.csv.gz --plot court.png
"""

import argparse

import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import binomtest

import corexq as cq
from corexq.influence import Coordination

DIRECTIONS = [("lawyer", "justice"), ("justice", "lawyer")]
MEASURES = ["probability_gain", "mi", "mi_given_length"]


def report_roles(table: Coordination) -> None:
    """Print the mean over markers in each direction, and the share that length explains."""
    means = table[table.marker == "all"].set_index(["responder", "addressee"]).loc[DIRECTIONS]
    means["explained"] = 1 - means.mi_given_length / means.mi
    columns = ["n_exchanges", "mi", "raw_p_value", "mi_given_length", "p_value", "explained"]
    print(means[columns].round(4).to_string())
    print("\nHow much more lawyers coordinate than justices:")
    print(table.asymmetry("lawyer", "justice").round(4).to_string())


def predict_justices(turns: pd.DataFrame) -> None:
    """In each pair that talked enough, call the one who coordinates less the justice."""
    table = cq.coordination(turns, by="speaker", n_shuffles=0)
    means = table[table.scored & (table.marker == "all")]
    pairs = means.merge(
        means,
        left_on=["responder", "addressee"],
        right_on=["addressee", "responder"],
        suffixes=("", "_back"),
    )
    role = turns.groupby("speaker").role.first()
    pairs = pairs[pairs.responder.map(role).eq("lawyer") & pairs.addressee.map(role).eq("justice")]
    print(f"\nWho is the justice? {len(pairs)} pairs; chance is 50%")
    for measure in MEASURES:
        right = int((pairs[measure] > pairs[f"{measure}_back"]).sum())
        low, high = binomtest(right, len(pairs)).proportion_ci()
        print(f"  {measure:17} {right / len(pairs):.0%} right ({low:.0%} to {high:.0%})")


def main() -> None:
    parser = argparse.ArgumentParser(description="Coordination in the Supreme Court.")
    parser.add_argument("turns", help="the CSV file of turns")
    parser.add_argument("--plot", help="where to save the plot")
    arguments = parser.parse_args()
    turns = pd.read_csv(arguments.turns)
    table = cq.coordination(turns, by="role")
    report_roles(table)
    lengths = cq.length_coordination(turns)
    print(
        f"\nLength coordination: {lengths.value:.4f} nats, {lengths.null_mean:.4f} after "
        f"shuffling inside conversations, p = {lengths.p_value:.3f}"
    )
    predict_justices(turns)
    if arguments.plot:
        figure = Figure(figsize=(7.2, 7), layout="constrained")
        for ax, direction in zip(figure.subplots(2, sharex=True), DIRECTIONS, strict=True):
            table.plot_markers(*direction, ax=ax)
        figure.savefig(arguments.plot)


if __name__ == "__main__":
    main()
