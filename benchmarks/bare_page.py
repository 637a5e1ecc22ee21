"""The least that a Panel page with a plot can do when its slider moves. See ``paint.py``."""

import numpy as np
import panel as pn
from bokeh.models import ColumnDataSource
from bokeh.plotting import figure


def picture(shift: int) -> dict:
    return {"image": [np.sin(np.indices((200, 200), "float32").sum(0) / 20 + shift)], "x": [0]}


source, plot = ColumnDataSource(picture(0), name="image"), figure()
plot.image("image", "x", 0, 1, 1, source=source)
slider = pn.widgets.IntSlider(start=0, end=100, css_classes=["setting-shift"])
slider.param.watch(lambda event: source.update(data=picture(event.new)), "value")
pn.Column(slider, plot).servable()
