// The parts of three.js that the viewer uses. docs/viewer.md says how to rebuild three.min.js.
export {
  BufferAttribute, BufferGeometry, Color, DirectionalLight, DoubleSide, Group, HemisphereLight,
  Mesh, MeshBasicMaterial, MeshPhongMaterial, PerspectiveCamera, Points, PointsMaterial, Raycaster,
  RepeatWrapping, Scene, SphereGeometry, SRGBColorSpace, Texture, Vector3, WebGLRenderer,
} from "three";
