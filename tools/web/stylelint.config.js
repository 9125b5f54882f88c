export default {
  extends: "stylelint-config-standard",
  // Rules are grouped by component, and this one cannot tell that components do not overlap.
  rules: { "no-descending-specificity": null },
};
