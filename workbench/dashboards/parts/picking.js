// The browser's half of picking.py: send a chosen file in pieces, each of which says where it belongs.

const CLOUD = `<svg viewBox="0 0 24 24" aria-hidden="true">
  <path d="M7 19a4.5 4.5 0 0 1-.7-8.9 6 6 0 0 1 11.6.4A4.3 4.3 0 0 1 17.5 19M12 21v-9m-3 3 3-3 3 3"/>
</svg>`

export function render({model}) {
  const button = document.createElement("label")
  button.innerHTML = `${CLOUD}<span></span><input type="file" title="">`
  button.querySelector("span").textContent = model.label
  const input = button.querySelector("input")
  let newest = null

  async function send(file) {
    if (!file) return
    const pick = (newest = Math.max(Date.now(), newest + 1))
    const about = {pick, name: file.name, size: file.size}
    button.classList.add("sending")
    if (file.size > model.limit) return model.send_msg(about)
    try {
      for (let start = 0; pick == newest && (start == 0 || start < file.size); start += model.piece) {
        const data = await file.slice(start, start + model.piece).arrayBuffer()
        model.send_msg({...about, start, data})
      }
    } catch (error) {
      model.send_msg({...about, error: error.message})
    }
  }

  input.addEventListener("change", () => {
    send(input.files[0])
    input.value = "" // Or choosing the same file again, once it is mended, would be no change.
  })
  button.addEventListener("dragover", (event) => event.preventDefault())
  button.addEventListener("drop", (event) => {
    event.preventDefault()
    send(event.dataTransfer.files[0])
  })
  model.on("msg:custom", (pick) => pick == newest && button.classList.remove("sending"))
  return button
}
