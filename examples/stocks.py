"""Find the stock market's sectors from daily returns, with CorEx and with LinearCorEx.

    python examples/stocks.py [DATA_FOLDER] [--out stocks.svg]

The folder (by default COREXQ_DATA) holds sp500/prices.csv.gz, a column of daily closes per ticker,
and sp500/sectors.csv with `ticker`, `sector` and `name`. They are `stockdata` of the R package
huge (Zhao et al., 2012). The prices are not adjusted for splits, so returns have wild outliers.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import FactorAnalysis
from sklearn.metrics import adjusted_rand_score
from sklearn.preprocessing import scale

import corexq as cq


def main() -> None:
    parser = argparse.ArgumentParser(description="Find stock sectors from daily returns.")
    parser.add_argument("data", nargs="?", type=Path, default=os.environ.get("COREXQ_DATA"))
    parser.add_argument("--out", type=Path, help="where to draw the LinearCorEx tree")
    options = parser.parse_args()
    if options.data is None or not (options.data / "sp500").is_dir():
        parser.error("Give the folder that holds sp500/, or set COREXQ_DATA.")
    returns = np.log(pd.read_csv(options.data / "sp500/prices.csv.gz")).diff().iloc[1:]
    stocks = pd.read_csv(options.data / "sp500/sectors.csv", index_col="ticker")
    sectors = stocks["sector"].loc[returns.columns]
    size = sectors.nunique()

    tree = cq.CorExTree((cq.LinearCorEx(size), "auto")).fit(returns)
    linear = tree.layers_[0]
    analysis = FactorAnalysis(size, rotation="varimax", random_state=0).fit(scale(returns))
    groups = {
        "CorEx": cq.CorEx(size).fit(returns).groups_,
        "LinearCorEx": linear.groups_,
        "FactorAnalysis": np.abs(analysis.components_).argmax(0),
    }
    print(f"{returns.shape[1]} stocks, {len(returns):,} days. Adjusted Rand index with sectors:")
    for method, found in groups.items():
        print(f"  {method:<15} {adjusted_rand_score(sectors, found):.2f}")

    table = linear.summary()[["tc", "n_columns", "top_columns"]]
    by_factor = sectors.groupby(linear.groups_)
    table["main_sector"] = by_factor.agg(lambda members: members.mode().iloc[0])
    table["share"] = by_factor.agg(lambda members: members.value_counts(normalize=True).max())
    print(f"\nLinearCorEx's factors:\n{table.round(2).to_string()}")
    if options.out:
        tree.draw(labels=stocks["name"].to_dict()).save(options.out)


if __name__ == "__main__":
    main()
