// The text and controls around each stage. Text from the data only ever goes into textContent.

const append = (parent, tag, text = "") => {
  return Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text });
};

// Returns the function that brings the picture up to the slider.
function wireTime(controls, stage, panel) {
  const [button, slider, label] = controls.children;
  let request = null;

  function show() {
    const time = slider.valueAsNumber;
    for (const layer of stage.layers) if (layer.moves) layer.setTime(time);
    const named = panel.labels[Math.round(time * (panel.labels.length - 1))];
    label.textContent = named ?? `t = ${time.toFixed(2)}`;
    stage.draw();
  }
  function pause() {
    cancelAnimationFrame(request);
    request = null;
    button.textContent = "Play";
  }
  // A take loops. Anything else goes there and back along a cosine, which rests at both ends.
  function play() {
    const [start, first] = [performance.now(), slider.valueAsNumber];
    button.textContent = "Pause";
    request = requestAnimationFrame(function advance() {
      const runs = (performance.now() - start) / 1000 / panel.seconds;
      const swing = (1 - Math.cos(Math.acos(1 - 2 * first) + Math.PI * runs)) / 2;
      slider.value = panel.loops ? (first + runs) % 1 : swing;
      show();
      request = requestAnimationFrame(advance);
    });
  }
  slider.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const [right, down] = ARROWS[event.key];
    slider.valueAsNumber += (right - down) / (panel.labels.length > 1 ? panel.labels.length - 1 : 40);
    slider.dispatchEvent(new Event("input"));
  });
  button.addEventListener("click", () => (request === null ? play() : pause()));
  slider.addEventListener("input", () => {
    pause();
    show();
  });
  return show;
}

function showKey(element, { text, ramp, ends }) {
  const [words, low, bar, high] = element.children;
  words.textContent = text;
  [low.textContent, high.textContent] = ends;
  bar.hidden = !ramp;
  const stops = (ramp ?? []).map((rgb) => `rgb(${rgb.join(" ")})`);
  bar.style.background = `linear-gradient(to right, ${stops})`;
}

// One slider for each mode of a shape model. The frames are the mean, then each mode at +3 SD.
function wireModes(controls, stage, panel) {
  const sliders = panel.modes.map((name) => {
    const label = append(controls, "label", name);
    const settings = { type: "range", min: -3, max: 3, step: 0.1, value: 0, autocomplete: "off" };
    return Object.assign(append(label, "input"), settings);
  });
  function show() {
    stage.layers[0].setMixture(sliders.map((slider) => slider.valueAsNumber / 3));
    stage.draw();
  }
  controls.addEventListener("input", show);
  return show;
}

function addPanel(panel) {
  const section = document.getElementById("panel").content.firstElementChild.cloneNode(true);
  const part = (selector) => section.querySelector(selector);
  part("h2").textContent = panel.title;
  part("pre").textContent = panel.report;
  for (const problem of panel.problems) {
    append(document.getElementById("failures"), "p", `${panel.title} FAILED: ${problem}`);
  }
  for (const view of panel.views) {
    const caption = append(part(".captions"), "div");
    append(caption, "b", view.title);
    append(caption, "span", view.note);
  }
  document.body.append(section);

  const canvas = part("canvas");
  let stage;
  try {
    stage = buildStage(canvas, panel);
  } catch (error) {
    canvas.replaceWith(`The shapes cannot be drawn; is WebGL enabled? (${error.message})`);
    part(".controls").remove();
    return;
  }
  const say = (text) => (part(".status").textContent = text);
  wireGestures(canvas, stage, say);
  canvas.addEventListener("webglcontextlost", () => say("Waiting for the browser's graphics…"));
  canvas.addEventListener("webglcontextrestored", () => say(""));
  part(".reset").addEventListener("click", stage.reset);

  const [showing, up, overlay] = [".showing", ".up", ".overlay input"].map(part);
  for (const name of Object.keys(panel.keys)) append(showing, "option", name);
  up.value = panel.up;
  if (!stage.layers.some((layer) => layer.overlay)) part(".overlay").remove();
  let move = stage.draw;
  if (panel.modes.length) move = wireModes(part(".modes"), stage, panel);
  if (!panel.modes.length && stage.layers.some((layer) => layer.moves)) {
    move = wireTime(part(".time"), stage, panel);
  } else part(".time").remove();

  // The picture is always made from the controls, which a browser may refill after Back.
  function obey() {
    stage.setUp(up.value);
    showKey(part(".key"), panel.keys[showing.value]);
    for (const layer of stage.layers) {
      layer.setShowing(showing.value);
      layer.object.visible = !layer.overlay || overlay.checked;
    }
    move();
  }
  for (const control of [showing, up, overlay]) control.addEventListener("change", obey);
  window.addEventListener("pageshow", () => setTimeout(obey));
  obey();
}

JSON.parse(document.getElementById("panels").textContent).forEach(addPanel);
