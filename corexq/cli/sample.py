"""`corexq sample`: synthetic rows from a saved model of a table."""

from argparse import Namespace

from corexq.cli.console import say
from corexq.cli.results import protect
from corexq.files.names import find_name
from corexq.files.notes import counted
from corexq.files.output import write_parts
from corexq.models.loading import load
from corexq.models.tabular import TableModel


def run(options: Namespace) -> None:
    protect([options.model], [options.out])
    # Draws look like the real table, so no file can be known for an earlier result.
    if options.out.exists() and not options.force:
        raise FileExistsError(
            f"{options.out} exists. Give another --out, or --force to replace it."
        )
    model = load(options.model)
    if not isinstance(model.first_layer_, TableModel):
        raise ValueError(f"{options.model} is a model of documents. Only a table's can draw rows.")
    names = list(map(str, model.columns_))
    given = {find_name(name, names): answer for name, answer in options.given}
    rows = model.sample(options.n_samples, given, options.seed)
    write_parts(list(map(str, rows.columns)), [rows], options.out)
    say(f"Wrote {counted(len(rows), 'synthetic row')} to {options.out}.")
    say("They carry no formal guarantee of privacy.")
