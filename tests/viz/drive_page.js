// Uses the page as a person would, and leaves what it saw in the element #observed.
(async () => {
  const [morph, registration, atlas] = document.querySelectorAll("section");
  const canvas = morph.querySelector("canvas");
  const pause = () => new Promise((resolve) => setTimeout(resolve, 200));

  // The painted area, the mean colour and the size of the mark, in each view.
  function look(section) {
    const drawn = section.querySelector("canvas");
    const context = new OffscreenCanvas(drawn.width, drawn.height).getContext("2d");
    context.drawImage(drawn, 0, 0);
    const views = section.querySelectorAll(".captions div").length;
    const width = Math.floor(drawn.width / views);
    return Array.from({ length: views }, (_, view) => {
      const { data } = context.getImageData(view * width + 2, 2, width - 4, drawn.height - 4);
      const sums = [0, 0, 0];
      let [area, mark] = [0, 0];
      for (let i = 0; i < data.length; i += 4) {
        if (data[i] + data[i + 1] + data[i + 2] === 3 * 255) continue;
        area++;
        mark += data[i] === 255 && data[i + 1] === 0 && data[i + 2] === 255;
        for (const channel of [0, 1, 2]) sums[channel] += data[i + channel];
      }
      return { area, mark, colour: sums.map((sum) => sum / area) };
    });
  }
  function set(control, value, event) {
    control.value = value;
    control.dispatchEvent(new Event(event, { bubbles: true }));
  }
  const press = (key, shiftKey) => canvas.dispatchEvent(new KeyboardEvent("keydown", { key, shiftKey }));
  const wheel = (ctrlKey) => {
    return canvas.dispatchEvent(new WheelEvent("wheel", { deltaY: 500, ctrlKey, cancelable: true }));
  };

  await pause();
  const seen = { registration: look(registration), mean: look(atlas) };
  const [slider, showing] = ["input[type=range]", ".showing"].map((s) => morph.querySelector(s));
  for (const [name, time] of [["end", 1], ["start", 0]]) {
    set(slider, time, "input");
    seen[name] = look(morph);
  }
  for (const name of ["Own colours", "Confidence", "Pattern", "Match"]) {
    set(showing, name, "change");
    await pause();
    seen[name] = look(morph);
  }
  registration.querySelector(".overlay input").click();
  seen.withoutReference = look(registration);
  set(atlas.querySelector(".modes input"), 3, "input");
  seen.mode = look(atlas);

  seen.pageScrolls = wheel(false);
  wheel(true);
  seen.zoomedOut = look(morph);
  for (let i = 0; i < 40; i++) press("ArrowLeft", true);
  seen.panned = look(morph);
  press("Home");
  seen.reset = look(morph);

  const { left, top, width, height } = canvas.getBoundingClientRect();
  const spot = { clientX: left + (5 * width) / 6 + 15, clientY: top + height / 2 - 20 };
  for (const type of ["pointerdown", "pointerup"]) canvas.dispatchEvent(new PointerEvent(type, spot));
  [seen.marked, seen.status] = [look(morph), morph.querySelector(".status").textContent];

  // A browser refills controls after Back, without telling them.
  slider.value = 1;
  window.dispatchEvent(new Event("pageshow"));
  await pause();
  seen.afterBack = look(morph);

  const graphics = canvas.getContext("webgl2").getExtension("WEBGL_lose_context");
  const event = (name) => new Promise((resolve) => canvas.addEventListener(name, resolve));
  graphics.loseContext();
  await event("webglcontextlost");
  setTimeout(() => graphics.restoreContext());
  await event("webglcontextrestored");
  seen.restored = look(morph);

  // One animation frame, a second after Play.
  let nextFrame;
  set(slider, 0, "input");
  window.requestAnimationFrame = (callback) => (nextFrame = callback);
  performance.now = () => 0;
  morph.querySelector("button").click();
  performance.now = () => 1000;
  nextFrame();
  seen.playing = [morph.querySelector("button").textContent, slider.valueAsNumber];

  seen.text = document.body.innerText;
  seen.injected = document.querySelectorAll("img, i").length;
  const output = document.body.appendChild(document.createElement("div"));
  output.id = "observed";
  output.textContent = JSON.stringify(seen);
})();
