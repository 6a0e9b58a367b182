import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", ".venv"] },
  js.configs.recommended,
  { files: ["src/**/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
];
