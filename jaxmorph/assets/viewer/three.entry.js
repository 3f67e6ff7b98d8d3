// The parts of three.js that viewer.js uses. docs/formats.md says how to rebuild three.min.js.
export {
  BufferAttribute, BufferGeometry, Color, DirectionalLight, DoubleSide, Group, HemisphereLight,
  Mesh, MeshPhongMaterial, PerspectiveCamera, Points, PointsMaterial, Scene, WebGLRenderer,
} from "three";
export { OrbitControls } from "three/addons/controls/OrbitControls.js";
