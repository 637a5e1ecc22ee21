// Show the screen that dashboard.py describes, and tell it what the user does. Nothing is decided here.

const FRAME = `<style>${STYLE}</style><div class="workbench" data-state="busy">
  <p class="silence" role="alert" hidden></p>
  <aside data-part="controls"></aside>
  <main>
    <div class="progress" role="progressbar"></div>
    <div class="bar"><div data-part="tabs"></div><div class="result" data-part="verdict"></div></div>
    <div data-part="remarks"></div><div class="result" data-part="notice"></div><div data-part="form"></div>
    <div class="result" data-part="body"></div><div data-part="downloads"></div>
    <div class="formula"></div><div class="result" data-part="below"></div>
  </main></div>`
const AWAKE = '<style class="awake">.jp-OutputArea:has(.awake) .workbench-asleep { display: none }</style>'
const LOST = "The connection is lost, so this page is out of date. It will come back by itself."
const ASLEEP = "Python does not answer. If it is busy, wait. If it was restarted, run this cell again."

class Page {
  shown = []

  constructor(element, isPage) {
    const shadow = element.appendChild(document.createElement("div")).attachShadow({mode: "open"})
    shadow.innerHTML = FRAME
    const root = (this.root = shadow.lastChild), silence = root.querySelector(".silence")
    root.classList.toggle("whole", isPage)
    silence.textContent = isPage ? LOST : ASLEEP
    this.player = new Player(root, () => this.shown)
    this.line = new Line(isPage, (changes) => this.show(changes), (isSilent) => (silence.hidden = !isSilent))
    root.addEventListener("input", ({target}) => (target.type == "range" ? this.tell(target) : (target.isEdited = true)))
    root.addEventListener("change", ({target}) => target.type != "range" && this.tell(target))
    root.addEventListener("click", ({target}) => target.matches("button") && this.tell(target))
    root.addEventListener("click", copyOnClick)
    for (const kind of ["dragover", "drop"]) {
      root.addEventListener(kind, (event) => {
        const picker = event.target.closest(".file")?.lastChild
        if (picker) event.preventDefault()
        if (picker && kind == "drop") this.tell(picker, event.dataTransfer.files)
      })
    }
    // A notebook would take an arrow or a letter for its own shortcut. Ctrl+S is rightly its own.
    root.addEventListener("keydown", (event) => event.ctrlKey || event.metaKey || event.stopPropagation())
  }

  async tell(control, files = control.files) {
    const {set, do: action, about, upload, limit, save} = control.dataset
    let value = control.type == "checkbox" && !control.hasAttribute("value") ? String(control.checked) : control.value
    if (control.closest("fieldset")) value = JSON.stringify([...control.closest("fieldset").querySelectorAll(":checked")].map((x) => x.value))
    control.isEdited = false
    if ("repeat" in control.dataset) return (this.isRepeating = !this.isRepeating), this.repeat()
    if ("stop" in control.dataset) (this.isRepeating = false), this.repeat()  // A step may be due.
    if (set) this.line.request({kind: "set", name: set, value}, `set ${set}`)
    if (action) this.line.request({kind: "do", name: action, value, about})
    if (upload && files.length) {
      this.root.dataset.state = "busy"
      this.line.upload(upload, files[0], Number(limit))
      control.value = ""  // Or choosing the same file again, once it is mended, would be no change.
    }
    const data = save && (await this.line.request({kind: "save", name: save, step: this.player.step}))
    if (data) {
      const href = URL.createObjectURL(new Blob([Uint8Array.from(atob(data), (x) => x.charCodeAt(0))]))
      Object.assign(document.createElement("a"), {href, download: save}).click()
      setTimeout(() => URL.revokeObjectURL(href), 60_000)
    }
  }

  show(changes) {
    const {screen, tasks} = this.line, isSettled = tasks.length == 0
    for (const part of this.root.querySelectorAll("[data-part]")) {
      const name = part.dataset.part
      // A check is mostly done in a moment, and the badge should not blink at each move of a slider.
      if (name == "verdict" && changes.verdict?.includes("verdict running") && part.firstChild) {
        clearTimeout(this.checking)
        this.checking = setTimeout(() => (part.innerHTML = screen.verdict ?? ""), 300)
      } else if (name in changes || (isSettled && ["controls", "form"].includes(name))) {
        morph(part, Object.assign(document.createElement("template"), {innerHTML: screen[name] ?? ""}).content, isSettled)
      }
    }
    this.root.dataset.state = isSettled ? screen.state : "busy"
    this.root.querySelector("[data-part=body]").inert = screen.state == "older"
    if (Object.keys(changes).some((key) => key == "body" || key == "link" || key.startsWith("plots "))) this.draw()
    this.repeat()
    if (!this.line.isPage) return
    if (changes.formula) this.typeset(changes.formula)
    // The address is left as it came until something changes. One entry in the history serves all changes.
    if (changes.link && (this.firstLink ??= changes.link) != changes.link) this.isMoved = true
    if (changes.link && this.isMoved) {
      clearTimeout(this.addressing)
      this.addressing = setTimeout(() => {
        const theme = new URLSearchParams(location.search).get("theme")
        history.replaceState(null, "", `?${new URLSearchParams({...JSON.parse(screen.link), ...(theme && {theme})})}`)
      }, 100)
    }
  }

  // While Play is down, its action is asked for again each time that the last result is on view.
  repeat() {
    const button = this.root.querySelector("[data-repeat]"), {state} = this.root.dataset
    this.isRepeating &&= button && !button.disabled && state != "older" && this.root.isConnected
    if (button) button.textContent = this.isRepeating ? "Pause" : "Play"
    clearTimeout(this.repeating)
    if (!this.isRepeating || state == "busy") return
    this.repeating = setTimeout(() => this.line.request({kind: "do", name: button.dataset.do, value: ""}), 60)
  }

  async draw() {
    const needs = (selector, name) => this.root.querySelector(selector) && !window[name]
    while (needs("[data-plots]", "Bokeh") || needs("[data-relief]", "Plotly")) {
      await this.load(needs("[data-plots]", "Bokeh") ? "Bokeh" : "Plotly")
      await pause(50)
    }
    const act = (name, value) => this.line.request({kind: "do", name, value})
    this.shown = showPlots(this.root, this.line.screen, this.shown, act)
    this.player.wind()
  }

  load(name) {
    return ((this.loading ??= {})[name] ??= this.line.isPage
      ? new Promise((onload) => {
          const onerror = () => pause(2000).then(() => onload(delete this.loading[name]))
          document.head.append(Object.assign(document.createElement("script"), {src: ADDRESSES[name], onload, onerror}))
        })
      : this.line.request({kind: "script", name}).then((text) => window[name] || runScript(text)))
  }

  async typeset(tex) {
    await this.load("MathJax")
    const provider = Bokeh.require("models/text/providers").default_provider
    await provider.fetch()
    this.root.querySelector(".formula").replaceChildren(provider.MathJax.tex2svg(tex, {display: true}))
  }
}

// Make the children of `have` like those of `want`, and keep the nodes that stay: one may be under the pointer.
function morph(have, want, isSettled) {
  const key = (node) => [node.nodeName, node.getAttribute?.("class"), node.dataset?.do, node.dataset?.save].join()
  const isSame = (old, node) => old.dataset?.relief && node.dataset?.relief || key(old) == key(node)
  let next = have.firstChild
  for (const node of [...want.childNodes]) {
    let old = next
    while (old && !isSame(old, node)) old = old.nextSibling
    if (!old) {
      have.insertBefore(node, next)
      continue
    }
    next = removeUntil(next, old)
    update(old, node, isSettled)
  }
  removeUntil(next, null)
}

// Gives the node after `end`.
function removeUntil(node, end) {
  for (let after; node != end; node = after) {
    after = node.nextSibling
    node.remove()
  }
  return end?.nextSibling ?? null
}

function update(old, node, isSettled) {
  if (node.dataset?.relief) return void (old.dataset.relief = node.dataset.relief)
  if (!node.matches || node.matches("svg, table, pre")) return old.isEqualNode(node) || old.replaceWith(node)
  const {value, checked} = node
  for (const {name} of [...old.attributes]) if (!node.hasAttribute(name)) old.removeAttribute(name)
  for (const {name, value} of node.attributes) if (old.getAttribute(name) != value) old.setAttribute(name, value)
  if (!node.dataset.plots) morph(old, node, isSettled)
  // While the user is ahead of the server, the control is theirs.
  if (isSettled && !old.isEdited && old.matches("input:not([type=file]), select, textarea")) {
    if (old.value != value) old.value = value
    old.checked = checked
  }
}

function render({model, el}) {
  const isPage = Boolean(model.is_page)
  if (isPage && window.workbenchLine) return window.workbenchLine.attach(model)
  const {line} = new Page(el, isPage)
  if (isPage) {
    window.workbenchLine = line
    document.getElementById("connecting").remove()
  }
  line.attach(model)
  if (model.send_msg) return
  el.insertAdjacentHTML("beforeend", AWAKE)
  return () => clearInterval(line.watch)
}

export default {render}
