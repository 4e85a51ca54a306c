// Every page works without this.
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

for (const button of document.querySelectorAll("[data-print]")) {
  button.hidden = false;
  button.addEventListener("click", () => print());
}

const ZOOM = 2.5;
for (const picture of document.querySelectorAll(".viewer > svg")) {
  const whole = picture.getAttribute("viewBox");
  const [, , width, height] = whole.split(" ").map(Number);
  const start = (at, length) => Math.max(0, Math.min(at - length / ZOOM / 2, length - length / ZOOM));
  picture.dataset.zoom = "out";
  picture.addEventListener("click", (event) => {
    const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    picture.dataset.zoom = picture.dataset.zoom === "out" ? "in" : "out";
    const part = [start(x, width), start(y, height), width / ZOOM, height / ZOOM].join(" ");
    picture.setAttribute("viewBox", picture.dataset.zoom === "in" ? part : whole);
  });
}

addEventListener("keydown", (event) => {
  if (event.target.matches("input:not([type=checkbox])") || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!control) return;
  event.preventDefault();
  control.type === "search" ? control.focus() : control.click();
});
