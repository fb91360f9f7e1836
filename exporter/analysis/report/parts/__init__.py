"""The HTML and SVG components of a page. They do not depend on the lake."""
