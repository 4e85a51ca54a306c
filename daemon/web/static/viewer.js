// Zooming, and clicking a correction onto the picture.
const ZOOM = 2.5;

function setUpZoom(viewer, picture, landmarks) {
  const whole = picture.getAttribute("viewBox");
  const [, , width, height] = whole.split(" ").map(Number);
  const start = (at, length) => Math.max(0, Math.min(at - length / ZOOM / 2, length - length / ZOOM));
  // A zoom is kept as a place on the retina, which another visit's photo shows at other pixels.
  const [discX, discY, foveaX, foveaY] = landmarks;
  const [x, y] = [foveaX - discX, foveaY - discY];
  const frames = { picture: new DOMMatrix([width, 0, 0, height, 0, 0]) };
  if (x || y) frames.retina = new DOMMatrix([x, y, -y, x, discX, discY]);

  function show(point) {
    picture.dataset.zoom = point ? "in" : "out";
    const part = point && [start(point.x, width), start(point.y, height), width / ZOOM, height / ZOOM].join(" ");
    picture.setAttribute("viewBox", part ?? whole);
  }
  const kept = JSON.parse(sessionStorage.zoom ?? "{}");
  const frame = kept.eye === viewer.dataset.eye && ["retina", "picture"].find((name) => kept[name] && frames[name]);
  show(frame ? frames[frame].transformPoint(kept[frame]) : null);

  return (point) => {
    const places = Object.entries(frames).map(([name, matrix]) => [name, matrix.inverse().transformPoint(point)]);
    show(picture.dataset.zoom === "out" ? point : null);
    const zoom = picture.dataset.zoom === "in" ? { eye: viewer.dataset.eye, ...Object.fromEntries(places) } : {};
    sessionStorage.zoom = JSON.stringify(zoom);
  };
}

// Not the baseline's photo, which would be taken for the next visit's own. Another eye starts with every finding shown.
function keepLayers(viewer) {
  const kept = JSON.parse(sessionStorage.layers ?? "{}");
  const layers = kept.eye === viewer.dataset.eye ? kept : { eye: viewer.dataset.eye };
  for (const box of all(".layers input:not(#flicker)")) {
    box.checked = layers[box.id] ?? box.checked;
    box.addEventListener("change", () => (sessionStorage.layers = JSON.stringify(Object.assign(layers, { [box.id]: box.checked }))));
  }
}

function setUpEditor(editor, picture, landmarks) {
  const [branches, line, dots] = picture.querySelector(".clicked").children;
  const refusal = editor.querySelector("[role=alert]");
  let clicks = [];

  function draw() {
    const chosen = {};
    refusal.hidden = true;
    for (const { tool, points, replaces } of clicks) chosen[tool] = [...(replaces ? [] : (chosen[tool] ?? [])), ...points];
    for (const tool of ["disc", "fovea"]) editor.elements[tool].value = JSON.stringify(chosen[tool]?.[0]) ?? "";
    for (const tool of ["superior", "inferior"]) editor.elements[tool].value = JSON.stringify(chosen[tool]) ?? "";
    line.setAttribute("d", Object.values(chosen).map((points) => `M${points.join(" ")}`).join(""));
    dots.setAttribute("d", Object.values(chosen).map((points) => (points.length > 20 ? "" : `M${points.join("zM")}z`)).join(""));
  }
  async function offerBranches() {
    const answer = await fetch(editor.dataset.branches);
    branches.replaceChildren();
    for (const [tool, courses] of Object.entries(answer.ok ? await answer.json() : {})) {
      for (const points of courses) {
        const branch = branches.appendChild(document.createElementNS(picture.namespaceURI, "g"));
        branch.innerHTML = `<path d="M${points.join(" ")}"/>`.repeat(2); // the second is wide, and takes the click
        branch.addEventListener("click", (event) => {
          if (event.shiftKey || editor.elements.tool.value !== "vein") return;
          event.stopPropagation();
          clicks.push({ tool, points, replaces: true });
          draw();
        });
      }
    }
  }
  function open(isOpen) {
    editor.hidden = !isOpen;
    clicks = [];
    draw();
    for (const box of all("#flicker")) box.checked = false;
    if (!isOpen) return branches.replaceChildren();
    picture.scrollIntoView({ block: "nearest" });
    offerBranches();
  }
  document.querySelector("[data-edit]").addEventListener("click", () => open(editor.hidden));
  editor.addEventListener("reset", () => open(false));
  editor.querySelector("[data-take-back]").addEventListener("click", () => (clicks.pop(), draw()));

  // Sent from here, so that a refusal leaves the clicks in place.
  editor.addEventListener("submit", async (event) => {
    event.preventDefault();
    const answer = await fetch(editor.action, { method: "POST", body: new URLSearchParams(new FormData(editor)) }).catch(() => null);
    if (answer?.ok) return location.replace(answer.url);
    const page = new DOMParser().parseFromString((await answer?.text()) ?? "", "text/html");
    refusal.textContent = page.querySelector("#why")?.textContent ?? "The service does not answer, or your session has ended.";
    refusal.hidden = false;
    document.body.ariaBusy = null;
  });

  function veinAt(x, y) {
    const marked = (tool) => clicks.findLast((each) => each.tool === tool)?.points[0];
    const [discX, discY] = marked("disc") ?? landmarks;
    const [foveaX, foveaY] = marked("fovea") ?? landmarks.slice(2);
    const axis = discY + ((x - discX) * (foveaY - discY)) / (foveaX - discX);
    return y < (axis || picture.querySelector("image").height.baseVal.value / 2) ? "superior" : "inferior";
  }
  return ({ x, y }) => {
    const tool = editor.elements.tool.value === "vein" ? veinAt(x, y) : editor.elements.tool.value;
    const replaces = ["disc", "fovea"].includes(tool) || clicks.findLast((each) => each.tool === tool)?.points.length > 1;
    clicks.push({ tool, points: [[x, y].map((each) => Math.round(10 * each) / 10)], replaces });
    draw();
  };
}

for (const viewer of all(".viewer")) {
  const [picture, editor] = [viewer.querySelector("svg"), viewer.querySelector("#editor")];
  const landmarks = viewer.dataset.landmarks?.split(" ").map(Number) ?? [];
  const zoomAt = setUpZoom(viewer, picture, landmarks);
  const addClick = editor && setUpEditor(editor, picture, landmarks);
  keepLayers(viewer);
  picture.addEventListener("click", (event) => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    (editor && !editor.hidden && !event.shiftKey ? addClick : zoomAt)(point);
  });
}
