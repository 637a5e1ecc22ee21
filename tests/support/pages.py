"""Reading and driving a dashboard in the browser."""

PLOTTED = """([name, column]) => {
    const found = window.Bokeh?.documents.map(d => d.get_model_by_name(name)).findLast(Boolean)
    return found?.data[column].length ? Array.from(found.data[column]).join() : null
}"""


def plotted(page, source, column):
    """The numbers that the browser holds for a plot, once it has some."""
    text = page.wait_for_function(PLOTTED, arg=[source, column]).json_value()
    return [float(number) for number in text.split(",")]


def nudge(page, setting, source, column):
    """Move a slider one stop with the keyboard, and give the plotted numbers before and after."""
    before = page.wait_for_function(PLOTTED, arg=[source, column]).json_value()
    page.locator(f".setting-{setting} input").press("ArrowRight")
    page.wait_for_function(
        f"([where, before]) => ({PLOTTED})(where) != before", arg=[[source, column], before]
    )
    return [float(number) for number in before.split(",")], plotted(page, source, column)


def upload(page, content, kind="upload"):
    content = content.encode("cp1252") if isinstance(content, str) else content
    file = {"name": "mine.csv", "mimeType": "text/csv", "buffer": content}
    page.locator(f".upload-{kind} input").set_input_files(file)


def settled(page):
    """Wait until what is shown is of the present settings."""
    page.locator(".workbench:not([data-state=busy])").first.wait_for()
    page.locator(".workbench[data-state=busy]").first.wait_for(state="detached")
    return page


def choose(page, setting, words):
    page.locator(f".setting-{setting} select").select_option(label=words)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def download(page, name):
    with page.expect_download() as started:
        press(page, name)
    return started.value.path()
