// Filters the rewrites and findings. Without this script the page shows them all.
const bar = document.querySelector("nav");
const menus = document.querySelectorAll("select");

function filter() {
  const chosen = [...menus].filter((menu) => menu.value);
  let shown = 0;
  let total = 0;
  for (const item of document.querySelectorAll(".item")) {
    item.hidden = chosen.some((menu) => item.dataset[menu.id] !== menu.value);
    total += Number(item.dataset.count);
    shown += item.hidden ? 0 : Number(item.dataset.count);
  }
  for (const part of document.querySelectorAll(".edit, .file")) {
    part.hidden = chosen.length > 0 && !part.querySelector(".item:not([hidden])");
  }
  bar.querySelector("output").value = `${shown} of ${total} shown`;
}

if (bar) {
  bar.hidden = false;
  bar.addEventListener("change", filter);
  // A browser may bring back the choices of the last visit.
  addEventListener("pageshow", filter);
}
