// Draws each figure from the JSON beside it, in the page's own colours, and again when the theme changes.
function draw() {
  const page = getComputedStyle(document.body);
  const font = { color: page.color, family: page.fontFamily, size: 12 };
  for (const source of document.querySelectorAll("script.evo-figure")) {
    const { data, layout, config } = JSON.parse(source.textContent);
    const hoverlabel = { bgcolor: page.backgroundColor, font };
    Plotly.react(source.previousElementSibling, data, { ...layout, font, hoverlabel }, config);
  }
}
draw();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
