// The browser's half of drawing.py: show the empty plots once, and then only apply what differs.

// Some hosts have a module loader, which a library would join instead of defining its global.
const runScript = (text) => new Function("define", "module", "exports", text).call(window)

class Plots {
  constructor(element, empty, act) {
    Object.assign(this, {element, empty, applied: {}, built: {}})
    this.document = Bokeh.require("document").Document.from_json(JSON.parse(empty))
    this.document.act = act
    this.document.config.notifications = null  // It would take a cell of the grid.
  }

  update(changes) {
    const events = []
    for (const key of Object.keys({...this.applied, ...changes})) {
      if (this.applied[key] === changes[key]) continue
      const [id, attr] = key.split("."), model = this.document.get_model_by_id(id)
      if (!(key in this.built)) this.built[key] = model.property(attr).is_unset ? null : model[attr]
      if (key in changes) events.push({kind: "ModelChanged", model: {id}, attr, new: JSON.parse(changes[key])})
      else model.setv({[attr]: this.built[key]})
    }
    this.applied = changes
    this.document.apply_json_patch({events})
    if (this.shown) return
    this.element.replaceChildren(...this.document.roots().map(() => document.createElement("div")))
    this.shown = Bokeh.embed.add_document_standalone(this.document, this.element, [...this.element.children])
  }

  remove() {
    Bokeh.documents.splice(Bokeh.documents.indexOf(this.document), 1)
    this.shown.then((views) => views.clear())
  }
}

// Bring every plot under the root up to the screen. Gives those that are now shown.
function showPlots(root, screen, shown = [], act = undefined) {
  const now = [...root.querySelectorAll("[data-plots]")].map((element) => {
    const name = element.dataset.plots, empty = screen[name]
    const plots = shown.find((x) => x.element == element && x.empty == empty) ?? new Plots(element, empty, act)
    const own = Object.entries(screen).filter(([key]) => key.startsWith(`${name} `))
    plots.update(Object.fromEntries(own.map(([key, change]) => [key.slice(name.length + 1), change])))
    return plots
  })
  for (const plots of shown) if (!now.includes(plots)) plots.remove()
  for (const element of root.querySelectorAll("[data-relief]")) {
    Plotly.react(element, {...JSON.parse(element.dataset.relief), config: {displayModeBar: false, responsive: true}})
  }
  return now
}

// The race's player. It moves the end of the range named "clock", and asks the server for nothing.
class Player {
  constructor(root, plots) {
    Object.assign(this, {root, plots})
    root.addEventListener("input", ({target}) => target == this.clock && this.wind(this.step))
    root.addEventListener("click", ({target}) => {
      if (target.matches("[data-step]")) this.wind((this.step + 1) % (this.last + 1))
      if (!target.matches("[data-play]")) return
      if (this.timer) return this.wind(this.step)
      this.wind(this.step < this.last ? this.step : 0)
      target.textContent = "Pause"
      this.timer = setInterval(() => this.wind(this.step + 1, this.step + 1 < this.last), 80)
    })
  }

  get clock() { return this.root.querySelector("[data-clock]") }
  get step() { return this.clock?.valueAsNumber }
  get last() { return Number(this.clock?.max) }

  wind(step = this.last, goesOn = false) {
    if (!goesOn || !this.clock) this.timer = clearInterval(this.timer)
    if (!this.clock) return
    if (!goesOn) this.root.querySelector("[data-play]").textContent = "Play"
    this.clock.value = step
    this.clock.previousElementSibling.textContent = `Step ${this.step}`
    for (const plots of this.plots()) plots.document.get_model_by_name("clock")?.setv({end: this.step})
  }
}

// navigator.clipboard exists only under https, which a classroom's server may not have.
function copyOnClick({target}) {
  if (!target.matches(".copy")) return
  const box = document.body.appendChild(document.createElement("textarea"))
  Object.assign(box, {value: target.parentNode.nextSibling.textContent, style: "position: fixed"}).select()
  document.execCommand("copy")
  box.remove()
  Object.assign(target, {textContent: "Copied"}).focus()
}

function showSaved(root, {scripts, plots, step}) {
  scripts.forEach(runScript)
  const shown = showPlots(root, plots)
  new Player(root, () => shown).wind(step ?? undefined)
  root.addEventListener("click", copyOnClick)
}
