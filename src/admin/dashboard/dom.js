// Changing the page without disturbing whoever is using it.

const TOAST_MS = 6000;
let toastTimer;

function byId(id) {
  return document.getElementById(id);
}

// An element as `root`, and those inside it under their `data-slot` names.
function slotsOf(root) {
  const slots = { root };
  for (const element of root.querySelectorAll("[data-slot]")) slots[element.dataset.slot] = element;
  return slots;
}

function fromTemplate(id) {
  return slotsOf(document.importNode(byId(id).content.firstElementChild, true));
}

// The text that is selected, if any. Reading the selection lays the page out, so it is read when
// it changes and not at every update.
let selectedRange = null;

function watchSelection() {
  document.addEventListener("selectionchange", () => {
    const selection = getSelection();
    selectedRange = selection.isCollapsed ? null : selection.getRangeAt(0);
  });
}

function isSelected(element) {
  return selectedRange?.intersectsNode(element) ?? false;
}

// All text goes in through here, so none is ever read as markup. Selected text stays as it is.
function setText(element, text) {
  if (element.textContent !== text && !isSelected(element)) element.textContent = text;
}

// Sets text beside a coloured dot. `tone` is a class of style.css, such as "good" or "bad".
function setIndicator(element, tone, text) {
  element.className = `light ${tone}`;
  setText(element, text);
}

function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").textContent = ""), TOAST_MS);
}
