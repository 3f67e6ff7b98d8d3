// Mouse, fingers and keys. A plain wheel, and one finger moving up or down, scroll the page.

const CLICK_PIXELS = 5;
const KEY_PIXELS = 15;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOMS = { "+": 1.2, "=": 1.2, "-": 1 / 1.2 };

function wireGestures(canvas, stage, onMark) {
  const pointers = new Map();
  let travelled = 0;

  canvas.addEventListener("pointerdown", (event) => {
    travelled = pointers.size || event.button ? Infinity : 0;
    pointers.set(event.pointerId, event);
    if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    pointers.set(event.pointerId, event);
    const [right, down] = [event.clientX - last.clientX, event.clientY - last.clientY];
    travelled += Math.hypot(right, down);
    const other = [...pointers.values()].find((pointer) => pointer !== event);
    if (other) {
      const gap = ({ clientX, clientY }) => Math.hypot(clientX - other.clientX, clientY - other.clientY);
      stage.zoom((gap(event) + 1) / (gap(last) + 1));
      stage.move(right / 2, down / 2);
    } else if (event.shiftKey || event.buttons & 6) stage.move(right, down);
    else stage.turn(right, down);
  });
  canvas.addEventListener("pointerup", (event) => {
    if (!pointers.delete(event.pointerId) || travelled > CLICK_PIXELS) return;
    const { left, top } = canvas.getBoundingClientRect();
    onMark(stage.mark(event.clientX - left, event.clientY - top));
  });
  canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  canvas.addEventListener("contextmenu", (event) => event.preventDefault());
  canvas.addEventListener("touchmove", (event) => event.touches.length > 1 && event.preventDefault(), { passive: false });
  // A pinch on a touchpad arrives as a wheel with Ctrl.
  canvas.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    stage.zoom(Math.exp(-clamp(event.deltaY, -40, 40) / 150));
  }, { passive: false });

  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const { key } = event;
    if (key in ARROWS) stage[event.shiftKey ? "move" : "turn"](...ARROWS[key].map((x) => x * KEY_PIXELS));
    else if (key in ZOOMS) stage.zoom(ZOOMS[key]);
    else if (key === "Home" || key === "0") stage.reset();
    else if (key === "Enter") onMark(stage.mark(canvas.clientWidth / stage.columns / 2, canvas.clientHeight / 2));
    else return;
    event.preventDefault();
  });
}
