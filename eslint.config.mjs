import js from "@eslint/js";
import stylistic from "@stylistic/eslint-plugin";
import { defineConfig } from "eslint/config";
import globals from "globals";

export default defineConfig({
  files: ["user/format/web/*.js"],
  extends: [js.configs.recommended],
  plugins: { "@stylistic": stylistic },
  languageOptions: { sourceType: "script", globals: globals.browser },
  rules: {
    eqeqeq: "error",
    "no-var": "error",
    "prefer-const": "error",
    "@stylistic/indent": ["error", 2],
    "@stylistic/max-len": ["error", 110],
    "@stylistic/quotes": ["error", "double"],
    "@stylistic/semi": "error",
  },
});
