"""The HTML report, made from the views alone. Its charts are drawn here, so that they show without scripts.

`cards` turn views into cards, built from `parts` as one tree of HTML and SVG in which a name is always text. No
charting library is used: those that draw in the browser show nothing without scripts, and those that draw pictures
cannot fit their text to a phone.
"""
