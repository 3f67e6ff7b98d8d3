// Usage: node check_glb.cjs FILE TIME...
// Prints the Khronos validator's issues, and the vertices that three.js shows at each time.
const { readFileSync } = require("node:fs");
const { dirname, join } = require("node:path");
const { pathToFileURL } = require("node:url");
const validator = require("gltf-validator");

async function posesOf(bytes, times) {
  const loaderUrl = pathToFileURL(require.resolve("three/addons/loaders/GLTFLoader.js"));
  const { GLTFLoader } = await import(loaderUrl);
  const THREE = await import(new URL("../../../build/three.module.js", loaderUrl));
  // Node cannot decode pictures.
  const loader = new GLTFLoader().register(() => ({ name: "plain", loadTexture: async () => null }));
  const { scene, animations } = await loader.parseAsync(bytes.buffer, "");
  const shapes = new Map();
  scene.traverse((node) => node.geometry && shapes.set(node.geometry.attributes.position, node));
  const mixer = new THREE.AnimationMixer(scene);
  for (const clip of animations) mixer.clipAction(clip).play();
  return times.map((time) => {
    mixer.setTime(Number(time));
    scene.updateMatrixWorld(true);
    return [...shapes].flatMap(([{ count }, shape]) => {
      // Only a Mesh can report a morphed vertex, so a cloud lends it its geometry and weights.
      const probe = shape.isMesh ? shape : new THREE.Mesh(shape.geometry);
      probe.morphTargetInfluences = shape.morphTargetInfluences;
      return Array.from({ length: count }, (_, index) => {
        return shape.localToWorld(probe.getVertexPosition(index, new THREE.Vector3())).toArray();
      });
    });
  });
}

async function main(path, ...times) {
  const bytes = new Uint8Array(readFileSync(path));
  const externalResourceFunction = async (name) => {
    return new Uint8Array(readFileSync(join(dirname(path), decodeURIComponent(name))));
  };
  const { issues } = await validator.validateBytes(bytes, { externalResourceFunction });
  // Severities 0 and 1 are errors and warnings.
  const faults = issues.messages.filter(({ severity }) => severity < 2);
  console.log(JSON.stringify({ issues: faults, poses: times.length && (await posesOf(bytes, times)) }));
}

main(...process.argv.slice(2));
