"""The HTML report, made from the views alone. Its charts are drawn here, so that they show without scripts."""
