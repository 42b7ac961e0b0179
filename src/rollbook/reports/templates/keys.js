// Decides whether a key is a shortcut, or belongs to the control that has the focus.
let wasClicked = false; // whether the focus came from the pointer, as against Tab
addEventListener("pointerdown", () => (wasClicked = true), true);
addEventListener("change", (event) => (wasClicked ||= event.target.matches("select")), true);

function isShortcut(event) {
  const { key, target } = event;
  const is = (selector) => target.matches?.(selector);
  if (event.defaultPrevented || event.ctrlKey || event.altKey || event.metaKey) return false;
  if (is("textarea:not([readonly]), [type=text], [type=search]")) return false;
  if (is("[type=number]")) return /^[ a-df-z]$/i.test(key);
  // Space presses a control that was reached with Tab, but not one that was only clicked.
  return key !== " " || wasClicked || !is("button, select, summary, a, [type=checkbox]");
}

function takeKey(event) {
  event.preventDefault();
  if (event.key === " " && event.target.matches?.("button, [type=checkbox]")) event.target.blur(); // or the key's release would press it
}

addEventListener("keydown", (event) => {
  if (event.key === "Tab") wasClicked = false;
  if (["Enter", "Escape"].includes(event.key) && !event.isComposing && event.target.matches?.("[type=text], [type=search], [type=number]")) {
    event.preventDefault();
    event.target.blur();
  }
});
