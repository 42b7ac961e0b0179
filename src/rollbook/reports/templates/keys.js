// Decides whether a key is a shortcut, or belongs to the control that has the focus.
let clickedControl = null;
const noteClicked = (event) => (clickedControl = event.target.closest?.("label")?.control ?? event.target.closest?.("button, select, input, summary, a"));
addEventListener("pointerdown", noteClicked, true);
addEventListener("change", (event) => event.target.matches("select") && noteClicked(event), true);

function isShortcut(event) {
  const { key, target } = event;
  const is = (selector) => target.matches?.(selector);
  if (event.defaultPrevented || event.ctrlKey || event.altKey || event.metaKey) return false;
  if (is("textarea:not([readonly]), [type=text], [type=search]")) return false;
  if (is("[type=number]")) return /^[ a-df-z]$/i.test(key);
  // Space presses a control that was reached with Tab, but not one that was only clicked.
  return key !== " " || target === clickedControl || !is("button, select, summary, a, [type=checkbox]");
}

function takeKey(event) {
  event.preventDefault();
  if (event.key === " " && event.target === clickedControl) event.target.blur();
}

addEventListener("keydown", (event) => {
  if (event.key === "Tab") clickedControl = null;
  if (["Enter", "Escape"].includes(event.key) && !event.isComposing && event.target.matches?.("[type=text], [type=search], [type=number]")) {
    event.preventDefault();
    event.target.blur();
  }
});
