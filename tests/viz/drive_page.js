// Uses the page as a person would, and leaves what it saw in the element #observed.
(() => {
  const [morph, registration] = document.querySelectorAll("section");

  // The painted area and mean colour of each view.
  function look(section) {
    const canvas = section.querySelector("canvas");
    const context = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    context.drawImage(canvas, 0, 0);
    const views = section.querySelectorAll(".captions div").length;
    const width = Math.floor(canvas.width / views);
    return Array.from({ length: views }, (_, view) => {
      const { data } = context.getImageData(view * width + 2, 2, width - 4, canvas.height - 4);
      const sums = [0, 0, 0];
      let area = 0;
      for (let i = 0; i < data.length; i += 4) {
        if (data[i] + data[i + 1] + data[i + 2] === 3 * 255) continue;
        area++;
        for (const channel of [0, 1, 2]) sums[channel] += data[i + channel];
      }
      return { area, colour: sums.map((sum) => sum / area) };
    });
  }

  const seen = { registration: look(registration) };
  const slider = morph.querySelector("input[type=range]");
  for (const [name, time] of [["end", 1], ["start", 0]]) {
    slider.value = time;
    slider.dispatchEvent(new Event("input"));
    seen[name] = look(morph);
  }
  registration.querySelector(".overlay input").click();
  seen.withoutReference = look(registration);
  morph.querySelector("canvas").dispatchEvent(new WheelEvent("wheel", { deltaY: 500 }));
  seen.zoomedOut = look(morph);

  // One animation frame, a second after Play.
  let nextFrame;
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
