// Behaviour that every page shares. Pages ask for it with data attributes, because inline scripts are forbidden.

const all = (selector, within = document) => [...within.querySelectorAll(selector)];

function toast(message) {
  const box = Object.assign(document.createElement("div"), { className: "toast notice fail" });
  const button = Object.assign(document.createElement("button"), { className: "quiet", textContent: "Dismiss" });
  button.dataset.remove = ".toast";
  box.append(Object.assign(document.createElement("p"), { textContent: message }), button);
  document.getElementById("toasts").replaceChildren(box);
}

// data-when: shown only while the named controls hold one of the listed values.
function showWhatApplies() {
  for (const form of document.forms) {
    const values = new FormData(form);
    for (const element of all("[data-when]", form)) {
      const conditions = Object.entries(JSON.parse(element.dataset.when));
      element.hidden = !conditions.every(([name, allowed]) => allowed.includes(values.get(name) ?? ""));
    }
  }
  for (const button of all("[data-needs-ticks]")) {
    button.disabled = [...new FormData(button.form)].length < Number(button.dataset.needsTicks);
  }
}

// data-insert: a placeholder goes where the person last typed in the same editor.
const lastTyped = new WeakMap();
document.addEventListener("focusin", ({ target }) => {
  const editor = target.closest?.(".editor");
  if (editor && target.matches("textarea, input.code, [name$='.url']")) lastTyped.set(editor, target);
});

function insertPlaceholder(chip) {
  const editor = chip.closest(".editor");
  const field = [lastTyped.get(editor), ...all("textarea", chip.closest(".stack"))].find((each) => each?.offsetParent);
  if (!field) return;
  const [start, end] = field === lastTyped.get(editor) ? [field.selectionStart, field.selectionEnd] : [field.value.length, field.value.length];
  field.setRangeText(chip.dataset.insert, start, end, "end");
  field.focus();
  field.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("click", ({ target }) => {
  const remover = target.closest("[data-remove]");
  remover?.closest(remover.dataset.remove).remove();
  const chip = target.closest("[data-insert]");
  if (chip) insertPlaceholder(chip);
  for (const menu of all(".menu[open]")) if (!menu.firstElementChild.contains(target)) menu.open = false;
});

// data-key: a shortcut, unless the person is typing. A key that is held down must not label row after row.
document.addEventListener("keydown", (event) => {
  if (event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  // data-line: Enter ends a note. It presses the form's data-enter button, if there is one.
  if (event.target.matches("[data-line]") && ["Enter", "Escape"].includes(event.key) && !event.shiftKey && !event.isComposing) {
    event.preventDefault();
    event.target.blur();
    if (event.key === "Enter") event.target.form.querySelector("[data-enter]")?.click();
    return;
  }
  if (event.key !== "Escape" && event.target.matches("input, textarea, select")) return;
  const control = all("[data-key]").find((each) => each.dataset.key.toLowerCase() === event.key?.toLowerCase());
  if (!control) return;
  event.preventDefault();
  control.matches("textarea") ? control.focus() : control.click();
});

document.addEventListener("change", (event) => {
  const { target } = event;
  if (target.files?.[0]?.size > Number(target.dataset.limit)) {
    toast(`This file is over the limit of ${target.dataset.limit / 1e6} MB. Put it in the workspace's data folder instead.`);
    target.value = "";
    event.stopPropagation();
  }
  showWhatApplies();
  target.closest("[data-submit-on-change]")?.requestSubmit();
}, true);

// data-draft: leaving with unsaved changes asks first.
let unsaved = false;
document.addEventListener("input", ({ target }) => (unsaved ||= Boolean(target.closest("[data-draft]"))));
window.addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
document.addEventListener("htmx:beforeOnLoad", ({ detail }) => {
  if (detail.xhr.getResponseHeader("HX-Redirect")) unsaved = false;
});

// A form that is drawn again keeps its scroll position and its open sections.
let before = null;
document.addEventListener("htmx:beforeSwap", (event) => {
  const { xhr, target } = event.detail;
  if (xhr.status >= 400 && !xhr.getResponseHeader("HX-Retarget")) {
    event.detail.shouldSwap = false;
    toast(xhr.status < 500 ? xhr.responseText : "The server failed; its output says why. What you typed is still here.");
  }
  if (target.matches("form")) {
    const open = all("details[id][open]", target).map((each) => each.id);
    before = { open, view: target.dataset.view, top: document.getElementById("sheet-body")?.scrollTop };
  }
});

document.addEventListener("htmx:afterSwap", ({ target }) => {
  if (!target.matches("form") || !before) return;
  document.getElementById("toasts").replaceChildren();
  showWhatApplies();
  for (const id of before.open) document.getElementById(id)?.setAttribute("open", "");
  document.getElementById("sheet-body")?.scrollTo(0, before.top);
  if (target.dataset.view !== before.view) window.scrollTo(0, 0);
  all(":scope > .notice, .sheet-body > .notice", target)[0]?.scrollIntoView({ block: "center" });
  document.getElementById("review")?.focus();
  document.getElementById(target.dataset.focus)?.querySelector("input:not([type=hidden]), textarea, select")?.focus();
  before = null;
});

document.addEventListener("htmx:sendError", () => toast("The server does not answer. What you typed is still here."));

showWhatApplies();
if (document.querySelector("[aria-modal]")) {
  for (const behind of all(".sidebar, .skip")) behind.inert = true;
  document.querySelector("[aria-modal] input:not([type=hidden])").focus();
}
