// Usage: node check_glb.cjs FILE TIME...
// Prints the Khronos validator's issues, and the vertices that three.js shows at each time.
const { readFileSync } = require("node:fs");
const { pathToFileURL } = require("node:url");
const validator = require("gltf-validator");

async function main(path, ...times) {
  const loaderUrl = pathToFileURL(require.resolve("three/addons/loaders/GLTFLoader.js"));
  const { GLTFLoader } = await import(loaderUrl);
  const THREE = await import(new URL("../../../build/three.module.js", loaderUrl));
  const bytes = new Uint8Array(readFileSync(path));
  const { issues } = await validator.validateBytes(bytes);
  const { scene, animations } = await new GLTFLoader().parseAsync(bytes.buffer, "");
  const [shape] = scene.children;
  const mixer = new THREE.AnimationMixer(scene);
  for (const clip of animations) mixer.clipAction(clip).play();
  // Only a Mesh can report a morphed vertex, so a cloud lends it its geometry and weights.
  const probe = new THREE.Mesh(shape.geometry);
  probe.morphTargetInfluences = shape.morphTargetInfluences;
  const poses = times.map((time) => {
    mixer.setTime(Number(time));
    return Array.from({ length: shape.geometry.attributes.position.count }, (_, index) => {
      const vertex = probe.getVertexPosition(index, new THREE.Vector3());
      return shape.localToWorld(vertex).toArray();
    });
  });
  console.log(JSON.stringify({ issues: issues.messages, poses }));
}

main(...process.argv.slice(2));
