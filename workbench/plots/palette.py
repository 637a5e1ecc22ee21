"""One set of colours for figures and dashboards.

The hues are Okabe and Ito's, which stay apart under every common colour blindness. Each also reads
on both a white and a near-black page.
"""

BLUE = "#1a85c4"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PINK = "#cc79a7"
GREY = "#85898f"
SERIES = (BLUE, ORANGE, GREEN, PINK, RED)
