"""The commands' options for how a sample was drawn."""

from argparse import Namespace
from dataclasses import replace

import pandas as pd

from corexq.cli.console import say
from corexq.files.names import find_name
from corexq.files.streams import Table, first_rows, parts_of
from corexq.inputs.design import Design, read_sample
from corexq.inputs.sources import open_source


def design_of(options: Namespace, table: Table) -> Design | None:
    """The design with the table's own names, once it is checked; or None for weights alone."""
    if options.replicate_method and not options.replicates:
        raise ValueError("--replicate-method needs --replicates.")
    if not (options.strata or options.cluster or options.replicates):
        return None
    if vars(options).get("counts"):
        raise ValueError("--counts is for independent rows, so it does not go with a design.")
    given, first = (options.weights, options.strata, options.cluster), first_rows(table)
    weight, strata, cluster = (name and find_name(name, first.columns) for name in given)
    design = Design(weight, strata, cluster)
    if options.replicates:
        how = {"method": options.replicate_method, "rho": options.rho}
        design = replace(design, replicates=options.replicates, **how).resolved(open_source(first))
    rows = table[design.columns]
    say(f"The design has {read_sample(rows, open_source(rows), design).description}.", indent=2)
    return design


def as_values(design: Design | None, table: Table) -> Design | None:
    """For documents that go without their table. The weights go beside it, as for the fit."""
    if design is None:
        return None
    rows = pd.concat(parts_of(table[design.columns]))
    strata, cluster = (name and rows[name] for name in (design.strata, design.cluster))
    replicates = design.replicates and rows[list(design.replicates)]
    return replace(design, weight=None, strata=strata, cluster=cluster, replicates=replicates)
