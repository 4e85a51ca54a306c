// Zooming, and clicking a correction onto the picture.
const ZOOM = 2.5;

function setUpZoom(viewer, picture) {
  const whole = picture.getAttribute("viewBox");
  const [, , width, height] = whole.split(" ").map(Number);
  const start = (at, length) => Math.max(0, Math.min(at - length / ZOOM / 2, length - length / ZOOM));
  // A zoom is kept as a place on the retina, which another visit's photo shows at other pixels.
  const [discX, discY, foveaX, foveaY] = viewer.dataset.landmarks?.split(" ").map(Number) ?? [];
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

function setUpEditor(editor, picture) {
  const [branches, line, dots] = picture.querySelector(".clicked").children;
  let clicks = [];

  function draw() {
    const chosen = {};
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
          if (event.shiftKey || !["superior", "inferior"].includes(editor.elements.tool.value)) return;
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

  return ({ x, y }) => {
    const tool = editor.elements.tool.value;
    const replaces = ["disc", "fovea"].includes(tool) || clicks.findLast((each) => each.tool === tool)?.points.length > 1;
    clicks.push({ tool, points: [[x, y].map((each) => Math.round(10 * each) / 10)], replaces });
    draw();
  };
}

for (const viewer of all(".viewer")) {
  const [picture, editor] = [viewer.querySelector("svg"), viewer.querySelector("#editor")];
  const zoomAt = setUpZoom(viewer, picture);
  const addClick = editor && setUpEditor(editor, picture);
  keepLayers(viewer);
  picture.addEventListener("click", (event) => {
    const point = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM().inverse());
    (editor && !editor.hidden && !event.shiftKey ? addClick : zoomAt)(point);
  });
}
