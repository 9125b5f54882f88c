// Loaded before the page is drawn, so that the chosen theme never flashes.
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof Element && target.closest("#theme"))) return;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const other = (document.documentElement.dataset.theme || system) === "dark" ? "light" : "dark";
  // Going back to the system's theme means following it again.
  document.documentElement.dataset.theme = other === system ? "" : other;
  localStorage.setItem("theme", document.documentElement.dataset.theme);
});
