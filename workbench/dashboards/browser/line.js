// The line to connection.py. It asks one thing at a time, notices silence, and joins again after a drop.

const PATIENCE = 3000, GIVE_UP = 10000, PIECE = 500_000, REPLACED = Symbol()

class Line {
  screen = {}  // The latest text of every part.
  files = {}   // What was uploaded. A new session gets it again, so the server need keep nothing.
  tasks = []

  constructor(isPage, onChange, onSilence) {
    Object.assign(this, {isPage, onChange, onSilence})
    this.watch = setInterval(() => this.check(), 500)
    if (isPage) addEventListener("offline", () => this.ping(-PATIENCE))
  }

  attach(model) {
    Object.assign(this, {model, isLost: false, silentSince: null, isPinged: false})
    model.on("msg:custom", (text) => model == this.model && this.hear(JSON.parse(text)))
    model.document?.on_event("connection_lost", () => model == this.model && (this.isLost = true))
    const address = Object.fromEntries(new URLSearchParams(this.isPage ? location.search : ""))
    const open = async (ask) => {
      const {link, kept = "{}"} = this.screen
      for (const name in JSON.parse(kept)) await sendBytes(ask, name, this.files[name] ?? [])
      await ask({kind: "open", link: link ? JSON.parse(link) : address, kept: JSON.parse(kept), held: Object.keys(this.screen)})
    }
    this.tasks = [{name: "open", run: open}, ...this.tasks.filter((task) => task.name != "open")]
    this.waiting?.reject(REPLACED)
    this.work()
  }

  // Of a slider's moves that are still waiting, only the last is kept.
  add(run, name = "") {
    if (name && this.tasks.length > 1 && this.tasks.at(-1).name == name) this.tasks.pop()
    this.tasks.push({name, run})
    this.work()
  }

  request(message, name = "") {
    return new Promise((resolve) => this.add((ask) => ask(message).then(resolve), name))
  }

  upload(name, file, limit) {
    this.add(async (ask) => {
      let bytes = [], error = ""
      try {
        if (file.size <= limit) bytes = new Uint8Array(await file.arrayBuffer())
      } catch (problem) {
        error = problem.message
      }
      await sendBytes(ask, name, bytes)
      await ask({kind: "upload", name, filename: file.name, size: file.size, error})
      this.files[name] = bytes
    })
  }

  async work() {
    if (this.isWorking) return
    this.isWorking = true
    for (let task; (task = this.tasks[0]); ) {
      const {model} = this
      const ask = (message) => new Promise((resolve, reject) => {
        if (model != this.model) return reject(REPLACED)
        this.waiting = {id: String(Math.random()), kind: message.kind, resolve, reject}
        this.send({...message, id: this.waiting.id})
      })
      // A task that a drop cut short is run again.
      if (await task.run(ask).catch((problem) => problem) != REPLACED) this.tasks = this.tasks.filter((x) => x != task)
    }
    this.isWorking = false
    this.waiting = null
    this.onChange({})
  }

  send(message) {
    this.sentAt = Date.now()
    this.silentSince ??= this.sentAt
    try {
      this.model.send_msg ? this.model.send_msg(JSON.stringify(message)) : this.model.send(JSON.stringify(message))
    } catch {}  // The silence will show.
  }

  ping(headStart = 0) {
    this.isPinged = true
    this.send({kind: "ping"})
    this.silentSince += headStart
  }

  hear({changes, done, answer}) {
    Object.assign(this, {silentSince: null, isPinged: false})
    this.onSilence(false)
    for (const [key, text] of Object.entries(changes ?? {})) text == null ? delete this.screen[key] : (this.screen[key] = text)
    if (changes) this.onChange(changes)
    if (done && done == this.waiting?.id) this.waiting.resolve(answer)
  }

  // A socket that has lost its network does not close, so only an unanswered ping can tell.
  check() {
    const silence = Date.now() - (this.silentSince ?? Date.now())
    const rest = this.waiting ? 1000 : this.isPage && !document.hidden ? 2000 : Infinity
    if (!this.isPinged && Date.now() - this.sentAt > rest) this.ping()
    if (this.isLost || silence > PATIENCE) this.onSilence(true)
    // A large download is silent too, until all of it is here.
    if (this.isPage && (this.isLost || (silence > GIVE_UP && this.waiting?.kind != "save"))) this.rejoin()
  }

  // Open a new session out of sight. Its component hands its model to `attach`.
  async rejoin() {
    if (this.isJoining) return
    this.isJoining = true
    try {
      const page = await fetch(location.href, {signal: AbortSignal.timeout(GIVE_UP)})
      if (page.redirected) return location.reload()  // The password has changed.
      const [, token] = (await page.text()).match(/"token":\s*"([^"]+)"/)
      const place = Object.assign(document.createElement("div"), {id: `joined${Date.now()}`, hidden: true})
      const joining = Bokeh.embed.embed_items({}, [{token, elementid: document.body.appendChild(place).id}])
      await Promise.race([joining, pause(GIVE_UP)])
    } catch {}
    await pause(1000 + 1000 * Math.random())  // A whole class must not come back in the same instant.
    this.isJoining = false
  }
}

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds))

async function sendBytes(ask, name, bytes) {
  for (let start = 0; start < bytes.length; start += PIECE) {
    const reader = new FileReader()
    await new Promise((resolve) => Object.assign(reader, {onload: resolve}).readAsDataURL(new Blob([bytes.subarray(start, start + PIECE)])))
    await ask({kind: "piece", name, start, data: reader.result.split(",")[1]})
  }
}
