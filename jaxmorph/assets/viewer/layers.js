// One mesh or cloud, as viz/page.py packs it.
"use strict";

const CHECKS_PER_UNIT = 14;
const OWN = "Own colours";
const LINEAR = Array.from({ length: 256 }, (_, byte) => new THREE.Color().setHex(byte).b);

function decode(base64, ArrayType) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new ArrayType(bytes.buffer);
}

// Checks are cut from the anchors, pixel by pixel, so they are finer than the mesh can be.
// Points are drawn as small shaded balls, so that near ones stand out from far ones.
function withPattern(material, strength) {
  const ball = `vec2 spot = 2.0 * gl_PointCoord - 1.0;
    if (dot(spot, spot) > 1.0) discard;
    diffuseColor.rgb *= 1.1 - 0.4 * length(spot + 0.3);`;
  material.onBeforeCompile = (shader) => {
    shader.uniforms.strength = strength;
    shader.vertexShader = `attribute vec4 anchor; varying vec4 vAnchor;
      ${shader.vertexShader.replace("void main() {", "void main() { vAnchor = anchor;")}`;
    shader.fragmentShader = `uniform float strength; varying vec4 vAnchor;
      ${shader.fragmentShader}`.replace(
      "#include <color_fragment>",
      `#include <color_fragment>
      float odd = mod(dot(floor(${CHECKS_PER_UNIT}.0 * vAnchor.xyz + 0.37), vec3(1.0)), 2.0);
      diffuseColor.rgb *= 1.0 - strength * odd * step(0.99, vAnchor.w);
      ${material.isPointsMaterial ? ball : ""}`,
    );
  };
  return material;
}

function buildLayer(layer, textureOf) {
  const stored = decode(layer.positions.values, Int16Array);
  const matched = decode(layer.matched, Uint8Array);
  const copies = decode(layer.copies, Uint32Array);
  const count = matched.length;
  const geometry = new THREE.BufferGeometry();
  const [positions, colours, anchors] = [["position", 3], ["color", 3], ["anchor", 4]].map(
    ([name, width]) => {
      const values = new Float32Array(width * (count + copies.length));
      geometry.setAttribute(name, new THREE.BufferAttribute(values, width));
      return values;
    },
  );
  function fillCopies(values, width) {
    copies.forEach((vertex, k) => {
      values.copyWithin(width * (count + k), width * vertex, width * (vertex + 1));
    });
  }
  decode(layer.anchors.values, Int16Array).forEach((value, i) => {
    anchors[i + Math.floor(i / 3)] = layer.anchors.step * value;
  });
  matched.forEach((has, vertex) => (anchors[4 * vertex + 3] = has));
  fillCopies(anchors, 4);

  const strength = { value: 0 };
  let object;
  if (layer.faces) {
    geometry.setIndex(new THREE.BufferAttribute(decode(layer.faces, Uint32Array), 1));
    if (layer.uvs) {
      geometry.setAttribute("uv", new THREE.BufferAttribute(decode(layer.uvs, Float32Array), 2));
    }
    const surface = { vertexColors: true, side: THREE.DoubleSide, specular: 0x1a1a1a };
    const glass = layer.overlay ? { transparent: true, opacity: 0.35, depthWrite: false } : {};
    let start = 0;
    const materials = layer.runs.map((run, index) => {
      geometry.addGroup(start, 3 * run.faces, index);
      start += 3 * run.faces;
      return withPattern(new THREE.MeshPhongMaterial({ ...surface, ...glass }), strength);
    });
    object = new THREE.Mesh(geometry, materials);
  } else {
    const size = (layer.overlay ? 5 : 8) * Math.min(1 / Math.sqrt(count), 0.04);
    const material = new THREE.PointsMaterial({ vertexColors: true, size, userData: { size } });
    object = new THREE.Points(geometry, withPattern(material, strength));
  }
  object.frustumCulled = false;

  const palettes = Object.fromEntries(
    Object.entries(layer.colours).map(([name, text]) => [name, decode(text, Uint8Array)]),
  );
  let palette = palettes[OWN];
  let now = 0;

  // Blends the two stored frames on either side of the time.
  function blend(values, frames, convert) {
    const size = 3 * count;
    const place = now * (frames.length / size - 1);
    const share = place - Math.floor(place);
    const [before, after] = [Math.floor(place) * size, Math.ceil(place) * size];
    for (let i = 0; i < size; i++) {
      values[i] = (1 - share) * convert(frames[before + i]) + share * convert(frames[after + i]);
    }
    fillCopies(values, 3);
  }
  function paint() {
    blend(colours, palette, (byte) => LINEAR[byte]);
    geometry.attributes.color.needsUpdate = true;
  }
  function moved() {
    geometry.attributes.position.needsUpdate = true;
    geometry.boundingSphere = null;
    if (layer.faces) geometry.computeVertexNormals();
  }
  function setTime(time) {
    now = time;
    blend(positions, stored, (value) => layer.positions.step * value);
    moved();
    if (palette.length > 3 * count) paint();
  }
  // The first frame, plus a share of the way to each of the others.
  function setMixture(shares) {
    for (let i = 0; i < 3 * count; i++) {
      let value = stored[i];
      shares.forEach((share, k) => (value += share * (stored[3 * count * (k + 1) + i] - stored[i])));
      positions[i] = layer.positions.step * value;
    }
    fillCopies(positions, 3);
    moved();
  }
  function setShowing(name) {
    palette = palettes[name] ?? palettes.Match ?? palettes.Distance;
    strength.value = name === "Pattern" ? 0.72 : 0;
    layer.runs.forEach((run, index) => {
      const material = object.material[index];
      material.map = name === OWN && layer.uvs && run.image !== null ? textureOf(run.image) : null;
      material.color.setRGB(...(name === OWN ? run.colour : [1, 1, 1]));
      material.needsUpdate = true;
    });
    paint();
  }

  const placeOf = (vertex) => new THREE.Vector3().fromArray(positions, 3 * vertex);
  const anchorOf = (vertex) => matched[vertex] && new THREE.Vector3().fromArray(anchors, 4 * vertex);
  // The vertex that is the partner of an anchor, or -1.
  function vertexAt(anchor) {
    const other = new THREE.Vector3();
    let [best, least] = [-1, Math.max(0.06, 3 / Math.sqrt(count)) ** 2];
    for (let vertex = 0; vertex < count; vertex++) {
      const squared = other.fromArray(anchors, 4 * vertex).distanceToSquared(anchor);
      if (matched[vertex] && squared < least) [best, least] = [vertex, squared];
    }
    return best;
  }
  function vertexUnder(raycaster) {
    raycaster.params.Points.threshold = Math.max(0.012, 1 / Math.sqrt(count));
    const [hit] = raycaster.intersectObject(object);
    if (!hit) return -1;
    const point = object.worldToLocal(hit.point);
    const [vertex] = (hit.face ? [hit.face.a, hit.face.b, hit.face.c] : [hit.index]).sort(
      (a, b) => placeOf(a).distanceTo(point) - placeOf(b).distanceTo(point),
    );
    return vertex < count ? vertex : copies[vertex - count];
  }

  setTime(0);
  const traits = { moves: layer.positions.frames > 1, overlay: layer.overlay };
  return { object, setTime, setMixture, setShowing, placeOf, anchorOf, vertexAt, vertexUnder, ...traits };
}
