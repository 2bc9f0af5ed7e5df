"""What every model shows: its drawing and its edges."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from corexq.tree import Tree

if TYPE_CHECKING:
    from corexq.views.picture import Drawing


class Showing:
    @property
    def tree_(self) -> Tree:
        raise NotImplementedError

    def draw(self, labels: Any = None) -> "Drawing":
        from corexq.views.drawing import draw_tree

        return draw_tree(self.tree_, labels=labels)

    def edges(self) -> pd.DataFrame:
        return self.tree_.edges()
