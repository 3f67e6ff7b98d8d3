// The views of a panel, on one canvas and under one camera.

const FIELD_OF_VIEW = 20;
const DISTANCE = 1.15 / Math.tan((FIELD_OF_VIEW * Math.PI) / 360);
// However far it is zoomed and moved, the camera looks at a point among the shapes.
const [LEAST_ZOOM, MOST_ZOOM, MOST_TILT] = [0.4, 30, 1.55];
const IMAGES = JSON.parse(document.getElementById("images").textContent);

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

function marker() {
  const ball = (radius, color, renderOrder) => {
    const material = new THREE.MeshBasicMaterial({ color, depthTest: false, transparent: true });
    return Object.assign(new THREE.Mesh(new THREE.SphereGeometry(radius), material), { renderOrder });
  };
  return new THREE.Group().add(ball(0.03, 0x000000, 1), ball(0.021, 0xff00ff, 2));
}

function buildStage(canvas, panel) {
  const renderer = new THREE.WebGLRenderer({ canvas, antialias: true, preserveDrawingBuffer: true });
  const camera = new THREE.PerspectiveCamera(FIELD_OF_VIEW, 1, 0.05, 200);
  const key = new THREE.DirectionalLight(0xffffff, 2.1);
  key.position.set(-0.5, 0.7, 1);
  camera.add(key, key.target);
  const model = new THREE.Group();
  const scene = new THREE.Scene().add(camera, model, new THREE.HemisphereLight(0xffffff, 0x777788, 1.3));

  const textures = [];
  function textureOf(number) {
    if (!textures[number]) {
      const texture = (textures[number] = new THREE.Texture(new Image()));
      texture.colorSpace = THREE.SRGBColorSpace;
      texture.wrapS = texture.wrapT = THREE.RepeatWrapping;
      texture.image.onload = () => {
        texture.needsUpdate = true;
        draw();
      };
      texture.image.src = IMAGES[number];
    }
    return textures[number];
  }
  const views = panel.views.map((view) => {
    const layers = view.layers.map((layer) => buildLayer(layer, textureOf));
    const mark = marker();
    const group = new THREE.Group().add(mark, ...layers.map((layer) => layer.object));
    model.add(group);
    return { layers, mark, group, marked: -1 };
  });
  const eye = { heading: 0, tilt: 0, zoom: 1, target: new THREE.Vector3() };

  function draw() {
    const [width, height] = [canvas.clientWidth / views.length, canvas.clientHeight];
    if (!width || !height) return;
    camera.position.setFromSphericalCoords(DISTANCE, Math.PI / 2 - eye.tilt, eye.heading).add(eye.target);
    camera.lookAt(eye.target);
    camera.aspect = width / height;
    camera.zoom = eye.zoom * Math.min(1 / panel.halfHeight, camera.aspect / panel.halfWidth);
    camera.updateProjectionMatrix();
    // A restored context has forgotten these.
    renderer.setClearColor(0xffffff);
    renderer.setScissorTest(true);
    views.forEach((shown, index) => {
      for (const view of views) view.group.visible = view === shown;
      // three.js sizes points without regard to the zoom.
      for (const { object: { material } } of shown.layers) {
        if (material.size) material.size = material.userData.size * camera.zoom;
      }
      shown.mark.visible = shown.marked >= 0;
      if (shown.mark.visible) shown.mark.position.copy(shown.layers[0].placeOf(shown.marked));
      shown.mark.scale.setScalar(1 / camera.zoom);
      renderer.setViewport(index * width, 0, width, height);
      renderer.setScissor(index * width, 0, width, height);
      renderer.render(scene, camera);
    });
  }

  function resize() {
    renderer.setPixelRatio(Math.min(window.devicePixelRatio, 2));
    renderer.setSize(canvas.clientWidth, canvas.clientHeight, false);
    draw();
  }

  // The camera orbits about y, so the model turns to put its own up axis there.
  function setUp(axis) {
    const up = new THREE.Vector3();
    up[axis[1]] = axis[0] === "+" ? 1 : -1;
    model.quaternion.setFromUnitVectors(up, camera.up);
  }

  function reset() {
    const { x, y, z } = new THREE.Vector3(...panel.eye).applyQuaternion(model.quaternion);
    Object.assign(eye, { heading: Math.atan2(x, z), tilt: clamp(Math.asin(y), -1, 1), zoom: 1 });
    eye.target.set(0, 0, 0);
    draw();
  }

  // Lengths are in pixels.
  function turn(right, down) {
    eye.heading -= right / 100;
    eye.tilt = clamp(eye.tilt + down / 100, -MOST_TILT, MOST_TILT);
    draw();
  }
  function move(right, down) {
    const step = new THREE.Vector3(-right, down, 0).applyQuaternion(camera.quaternion);
    eye.target.addScaledVector(step, 2.3 / camera.zoom / canvas.clientHeight);
    const seen = eye.target.applyQuaternion(camera.quaternion.clone().invert());
    seen.x = clamp(seen.x, -0.8 * panel.halfWidth, 0.8 * panel.halfWidth);
    seen.y = clamp(seen.y, -0.9 * panel.halfHeight, 0.9 * panel.halfHeight);
    seen.clampLength(0, 1).applyQuaternion(camera.quaternion);
    draw();
  }
  function zoom(factor) {
    eye.zoom = clamp(eye.zoom * factor, LEAST_ZOOM, MOST_ZOOM);
    draw();
  }

  // Marks the spot under a pixel in every view, and returns words for what was found.
  function mark(left, top) {
    const across = (left / canvas.clientWidth) * views.length;
    const clicked = views[clamp(Math.floor(across), 0, views.length - 1)];
    const raycaster = new THREE.Raycaster();
    raycaster.setFromCamera({ x: 2 * (across % 1) - 1, y: 1 - (2 * top) / canvas.clientHeight }, camera);
    const vertex = clicked.layers[0].vertexUnder(raycaster);
    const anchor = vertex >= 0 && clicked.layers[0].anchorOf(vertex);
    for (const view of views) view.marked = anchor ? view.layers[0].vertexAt(anchor) : -1;
    clicked.marked = vertex;
    draw();
    const found = views.map(({ marked }, index) => {
      return `${panel.views[index].title}: ${marked < 0 ? "no partner" : `vertex ${marked}`}`;
    });
    return vertex < 0 ? "" : found.join(" · ");
  }

  canvas.style.aspectRatio = (0.85 * views.length * panel.halfWidth) / panel.halfHeight;
  canvas.addEventListener("webglcontextrestored", resize);
  new ResizeObserver(resize).observe(canvas);
  setUp(panel.up);
  resize();
  reset();
  const layers = views.flatMap((view) => view.layers);
  return { layers, columns: views.length, draw, setUp, reset, turn, move, zoom, mark };
}
