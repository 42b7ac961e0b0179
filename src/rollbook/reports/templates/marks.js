// The bar with which an episode is marked. It shows a mark only once the server has saved it.
class Marks {
  constructor(onChange) {
    Object.assign(this, { onChange, byIdentity: {}, version: "", saving: Promise.resolve(), editing: null });
    [this.note, this.status] = ["note", "saved"].map(byId);
    for (const button of document.querySelectorAll("[data-mark]")) button.onclick = () => this.mark(button.dataset.mark);
    this.note.oninput = () => (this.editing ??= current);
    this.note.onblur = () => this.saveNote();
    addEventListener("pagehide", () => this.saveNote());
  }

  of(row) {
    const [mark, note] = this.byIdentity[row?.identity] ?? ["", ""];
    return { mark, note };
  }

  mark(mark) {
    this.save({ episode: current, mark });
  }

  saveNote() {
    if (this.editing !== null) this.save({ episode: this.editing, note: this.note.value.trim() });
    this.editing = null;
  }

  // One at a time, so that the last of two quick changes is the one that stays.
  save(change) {
    this.say("Saving…");
    this.saving = this.saving.then(async () => {
      try {
        this.byIdentity = await (await ask("marks", change, { keepalive: true })).json();
        this.say(`Episode ${change.episode} is saved.`);
        this.onChange();
      } catch (error) {
        this.say(`Episode ${change.episode} is not saved. ${error.message}`, "failed");
        if ("note" in change && change.episode === current) this.editing = current;
      }
    });
  }

  // The file may also be changed by hand, or from another window.
  async follow(version) {
    if (version === this.version) return;
    this.version = version;
    try {
      this.byIdentity = await (await ask("marks")).json();
      if (this.status.className === "failed") this.say("");
      this.onChange();
    } catch (error) {
      this.say(`The marks cannot be read: ${error.message}`, "failed");
    }
  }

  say(text, className = "quiet") {
    Object.assign(this.status, { textContent: text, className });
  }

  show(row) {
    const { mark, note } = this.of(row);
    for (const button of document.querySelectorAll("[data-mark]")) button.ariaPressed = String(button.dataset.mark === mark);
    if (this.editing === null) this.note.value = note;
  }
}
