"""Questions put to a fit, as functions of fitted values and rows."""
