"""Labels: sampling rows, importing, exporting, and the annotation queue."""
