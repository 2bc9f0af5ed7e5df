"""The labels file: wording to show in place of column names."""

from corexq.files.notes import Notes, listing
from corexq.files.tables import read_grid
from corexq.files.text import FilePath


def read_labels(path: FilePath, encoding: str | None = None) -> dict[str, str]:
    """Read a table with the columns `column` and `label`, or with just two columns."""
    grid = read_grid(path, Notes(), encoding)
    columns = {name.casefold(): cells for name, cells in grid.columns.items()}
    pairs = []
    if "column" in columns and "label" in columns:
        chosen = [columns["column"], columns["label"]]
    elif len(grid.columns) == 2:
        chosen = list(grid.columns.values())
        pairs.append(tuple(grid.columns))  # in case the file has no header
    else:
        raise ValueError(
            f"{path} needs the columns 'column' and 'label'. It has {listing(list(grid.columns))}."
        )
    pairs += zip(*(cells.by_row(cells.trimmed).to_pylist() for cells in chosen), strict=True)
    labels: dict[str, str] = {}
    for name, label in pairs:
        if name and label and labels.setdefault(name, label) != label:
            raise ValueError(f"{path} gives the column {name!r} two different labels.")
    if not labels:
        raise ValueError(f"{path} gives no labels.")
    return labels
