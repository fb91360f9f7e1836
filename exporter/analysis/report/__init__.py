"""The HTML report, built only from the views. Charts are drawn in Python, so that they show without scripts.

`cards` turns views into cards, using `parts` to build one tree of HTML and SVG in which names are always escaped. No
charting library is used: browser libraries show nothing without scripts, and image libraries cannot fit their text to a
phone.
"""
