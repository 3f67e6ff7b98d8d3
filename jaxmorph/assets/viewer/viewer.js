// Draws the panels that viz/page.py describes. Text from the data only ever goes into textContent.
"use strict";

const SECONDS_PER_MORPH = 2;
const FIELD_OF_VIEW = 20;

function decode(base64, ArrayType) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ArrayType(bytes.buffer);
}

function linearColours(base64) {
  const colour = new THREE.Color();
  const table = Array.from({ length: 256 }, (_, byte) => colour.setHex(byte).b);
  return Float32Array.from(decode(base64, Uint8Array), (byte) => table[byte]);
}

// Points are drawn as small shaded balls, so that near ones stand out from far ones.
function pointMaterial(size) {
  const material = new THREE.PointsMaterial({ vertexColors: true, size });
  material.onBeforeCompile = (shader) => {
    shader.fragmentShader = shader.fragmentShader.replace(
      "#include <color_fragment>",
      `#include <color_fragment>
      vec2 spot = 2.0 * gl_PointCoord - 1.0;
      if (dot(spot, spot) > 1.0) discard;
      diffuseColor.rgb *= 1.1 - 0.4 * length(spot + 0.3);`,
    );
  };
  return material;
}

// One mesh or cloud. setTime blends the two stored frames on either side of a time in [0, 1].
function buildLayer(layer) {
  const stored = decode(layer.positions, Int16Array);
  const positions = new Float32Array(stored.length / layer.frames);
  const geometry = new THREE.BufferGeometry();
  geometry.setAttribute("position", new THREE.BufferAttribute(positions, 3));
  geometry.setAttribute("color", new THREE.BufferAttribute(linearColours(layer.colours), 3));
  let object;
  if (layer.faces) {
    geometry.setIndex(new THREE.BufferAttribute(decode(layer.faces, Uint32Array), 1));
    const surface = { vertexColors: true, side: THREE.DoubleSide, specular: 0x1a1a1a };
    const glass = layer.overlay ? { transparent: true, opacity: 0.35, depthWrite: false } : {};
    object = new THREE.Mesh(geometry, new THREE.MeshPhongMaterial({ ...surface, ...glass }));
  } else {
    const spacing = Math.min(1 / Math.sqrt(positions.length / 3), 0.04);
    object = new THREE.Points(geometry, pointMaterial((layer.overlay ? 5 : 8) * spacing));
  }
  object.frustumCulled = false;

  function setTime(time) {
    const place = time * (layer.frames - 1);
    const share = place - Math.floor(place);
    const before = Math.floor(place) * positions.length;
    const after = Math.ceil(place) * positions.length;
    for (let i = 0; i < positions.length; i++) {
      positions[i] = layer.step * ((1 - share) * stored[before + i] + share * stored[after + i]);
    }
    geometry.attributes.position.needsUpdate = true;
    if (layer.faces) geometry.computeVertexNormals();
  }
  setTime(0);
  return { object, setTime, moves: layer.frames > 1, overlay: layer.overlay };
}

// The views of a panel stand side by side on one canvas and share one orbiting camera.
function buildStage(canvas, panel) {
  const renderer = new THREE.WebGLRenderer({ canvas, antialias: true, preserveDrawingBuffer: true });
  renderer.setPixelRatio(window.devicePixelRatio);
  renderer.setClearColor(0xffffff);
  renderer.setScissorTest(true);
  const camera = new THREE.PerspectiveCamera(FIELD_OF_VIEW, 1, 0.05, 200);
  const key = new THREE.DirectionalLight(0xffffff, 2.1);
  key.position.set(-0.5, 0.7, 1);
  camera.add(key, key.target);
  const model = new THREE.Group();
  const scene = new THREE.Scene().add(camera, model, new THREE.HemisphereLight(0xffffff, 0x777788, 1.3));
  const layers = panel.views.map((view) => view.layers.map(buildLayer));
  const groups = layers.map((view) => new THREE.Group().add(...view.map((layer) => layer.object)));
  model.add(...groups);

  function draw() {
    const width = canvas.clientWidth / groups.length;
    groups.forEach((shown, index) => {
      for (const group of groups) group.visible = group === shown;
      renderer.setViewport(index * width, 0, width, canvas.clientHeight);
      renderer.setScissor(index * width, 0, width, canvas.clientHeight);
      renderer.render(scene, camera);
    });
  }

  function resize() {
    renderer.setSize(canvas.clientWidth, canvas.clientHeight, false);
    camera.aspect = canvas.clientWidth / groups.length / canvas.clientHeight;
    camera.zoom = Math.min(1 / panel.halfHeight, camera.aspect / panel.halfWidth);
    camera.updateProjectionMatrix();
    // three.js sizes points without regard to the zoom.
    for (const { object: { material } } of layers.flat()) {
      if (material.size) material.size = (material.userData.size ??= material.size) * camera.zoom;
    }
    draw();
  }

  // The camera orbits about y, so the model turns to put its own up axis there.
  function setUp(axis) {
    const up = camera.up.clone().set(0, 0, 0);
    up[axis[1]] = axis[0] === "+" ? 1 : -1;
    model.quaternion.setFromUnitVectors(up, camera.up);
  }

  canvas.style.aspectRatio = (0.85 * groups.length * panel.halfWidth) / panel.halfHeight;
  setUp(panel.up);
  const distance = 1.15 / Math.tan((FIELD_OF_VIEW * Math.PI) / 360);
  camera.position.fromArray(panel.eye).applyQuaternion(model.quaternion).setLength(distance);
  new THREE.OrbitControls(camera, canvas).addEventListener("change", draw);
  new ResizeObserver(resize).observe(canvas);
  resize();
  return { layers: layers.flat(), draw, setUp };
}

function wireTime(controls, stage) {
  const [button, slider, label] = controls.children;
  let request = null;

  function show() {
    for (const layer of stage.layers) if (layer.moves) layer.setTime(slider.valueAsNumber);
    label.textContent = `t = ${slider.valueAsNumber.toFixed(2)}`;
    stage.draw();
  }
  function pause() {
    cancelAnimationFrame(request);
    request = null;
    button.textContent = "Play";
  }
  // There and back along a cosine, which rests a moment at both ends.
  function play() {
    const start = performance.now();
    const phase = Math.acos(1 - 2 * slider.valueAsNumber);
    button.textContent = "Pause";
    request = requestAnimationFrame(function advance() {
      const morphs = (performance.now() - start) / 1000 / SECONDS_PER_MORPH;
      slider.value = (1 - Math.cos(phase + Math.PI * morphs)) / 2;
      show();
      request = requestAnimationFrame(advance);
    });
  }
  button.addEventListener("click", () => (request === null ? play() : pause()));
  slider.addEventListener("input", () => {
    pause();
    show();
  });
  show();
}

function addPanel(panel) {
  const section = document.getElementById("panel").content.firstElementChild.cloneNode(true);
  const part = (selector) => section.querySelector(selector);
  const append = (parent, tag) => parent.appendChild(document.createElement(tag));
  part("h2").textContent = panel.title;
  part("pre").textContent = panel.report;
  for (const view of panel.views) {
    const caption = append(part(".captions"), "div");
    append(caption, "b").textContent = view.title;
    append(caption, "span").textContent = view.note;
  }
  document.body.append(section);

  let stage;
  try {
    stage = buildStage(part("canvas"), panel);
  } catch (error) {
    part("canvas").replaceWith(`The shapes cannot be drawn; is WebGL enabled? (${error.message})`);
    part(".controls").remove();
    return;
  }
  part("select").value = panel.up;
  part("select").addEventListener("change", ({ target }) => {
    stage.setUp(target.value);
    stage.draw();
  });
  if (panel.legend) {
    part(".time").remove();
    part(".ramp").style.background = `linear-gradient(to right, ${panel.legend.colours})`;
    part(".legend output").textContent = panel.legend.label;
    part(".overlay input").addEventListener("change", ({ target }) => {
      for (const layer of stage.layers) if (layer.overlay) layer.object.visible = target.checked;
      stage.draw();
    });
  } else {
    part(".legend").remove();
    part(".overlay").remove();
    wireTime(part(".time"), stage);
  }
}

JSON.parse(document.getElementById("panels").textContent).forEach(addPanel);
