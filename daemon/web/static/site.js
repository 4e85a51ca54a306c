// Every page works without a script, but for zooming and for clicking on the picture.
const all = (selector) => [...document.querySelectorAll(selector)];

function signInByLink() {
  const link = location.hash.match(/^#token=(.+)/);
  if (!link) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.querySelector("#link");
  form.elements.token.value = decodeURIComponent(link[1]);
  form.elements.next.value = location.pathname + location.search;
  form.submit();
}
signInByLink();
addEventListener("hashchange", signInByLink);

for (const each of all("[data-needs-script], [data-print]")) each.hidden = false;
for (const button of all("[data-print]")) button.addEventListener("click", () => print());

// Only the main part is replaced, so that what is being typed above it stays.
(function reloadLater() {
  const seconds = document.querySelector("[data-reload]")?.dataset.reload;
  if (!seconds) return;
  setTimeout(async () => {
    const answer = await fetch(location.href).catch(() => null);
    if (answer?.ok) {
      const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
      document.querySelector("main").replaceWith(fresh.querySelector("main"));
    } else document.querySelector("#unanswered").hidden = false;
    reloadLater();
  }, 1000 * seconds);
})();

// A key only chooses, and Enter decides: one slip of a finger must not dismiss an urgent eye.
function arm(button) {
  const note = button.form.elements.note;
  for (const each of all("[data-arm]")) each.classList.toggle("main", each === button);
  note.placeholder = `Note, then Enter: ${button.firstChild.textContent.trim()}`;
  note.onkeydown = (event) => {
    if (event.key === "Enter" && !event.isComposing && !event.repeat) button.click();
  };
  note.onblur = () => Object.assign(note, { placeholder: "Note", onkeydown: null });
  note.focus();
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") event.target.blur();
  const isTyping = event.target.matches("select, input:not([type=checkbox])");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const key = CSS.escape(event.key.length === 1 ? event.key.toLowerCase() : event.key);
  const control = document.querySelector(`[data-key="${key}"], [data-arm="${key}"]`);
  if (!control) return;
  event.preventDefault();
  if (control.dataset.arm) arm(control);
  else if (control.type === "search") control.focus();
  else control.click();
  if (control.matches("summary")) control.parentElement.querySelector("select")?.focus();
});

// A second click would meet its own first as someone else's decision.
addEventListener("submit", (event) => {
  if (event.target.method !== "post") return;
  if (document.body.ariaBusy) event.preventDefault();
  document.body.ariaBusy = "true";
});
addEventListener("pageshow", () => (document.body.ariaBusy = null));
