// Every page works without this.
function signInByLink() {
  const link = location.hash.match(/^#token=(.+)/);
  if (!link) return;
  history.replaceState(null, "", location.pathname + location.search);
  const field = document.querySelector("#token");
  if (field) {
    field.value = decodeURIComponent(link[1]);
    field.form.submit();
  }
}
signInByLink();
addEventListener("hashchange", signInByLink);

for (const button of document.querySelectorAll("[data-print]")) {
  button.hidden = false;
  button.addEventListener("click", () => print());
}

addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=checkbox])") || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  control.type === "search" ? control.focus() : control.click();
});
