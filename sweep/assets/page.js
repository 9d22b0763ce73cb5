
// What every report has: the charts of the chip, and switching views, choosing a build and sorting.
// The workload's own script, which comes before this one, gives familyOf, describe and OWN_CHARTS.

const data = JSON.parse(document.getElementById("data").textContent);
const all = (selector) => [...document.querySelectorAll(selector)];
const unique = (values) => [...new Set(values)];
const state = { view: data.views[0], chosen: null, resource: null };

const SIZES = { ...data.headings, pes: "PEs" };
const hue = (index) => `var(--c${index % 10})`;
const GREY = 4;
const families = unique(data.views.flatMap((view) => view.rows.map(familyOf)))
  .filter((family) => family !== "dense");

function colourOf(row) {
  const index = families.indexOf(familyOf(row)) % 9;
  return hue(index < 0 ? GREY : index + (index >= GREY));
}

const sizeOf = (row, view) => (view.size === "pes" ? row.build.config.pes : row[view.size]);
const percent = (share) => `${number(100 * share)} %`;
const familyLegend = (rows) => legend([...new Map(rows.map((row) => [familyOf(row), colourOf(row)]))]);
const spread = (values) => Math.max(...values) > 12 * Math.min(...values) && Math.min(...values) > 0;

/** One row for each build: the first, or one of the chosen row's family. */
function eachBuild(rows) {
  const chosen = rows.find((row) => row.name === state.chosen);
  return unique(rows.map((row) => row.build.hash)).map((hash) => {
    const own = rows.filter((row) => row.build.hash === hash);
    return own.find((row) => row === chosen) ?? own.find((row) => chosen && familyOf(row) === familyOf(chosen)) ?? own[0];
  });
}

function point(row, view, x, y) {
  return {
    x, y, name: row.name, tip: describe(row, view), colour: colourOf(row),
    square: familyOf(row) === "dense", faint: row.name in view.excluded,
  };
}

/** Those with a throughput. The first are drawn on top, and labelled first. */
function ranked(view) {
  const weight = (row) => 4 * (row.name === state.chosen) + 2 * (row.name === view.pick) + row.pareto;
  const rows = view.rows.filter((row) => row.status === "ok" && row[view.speed]);
  return rows.sort((a, b) => weight(b) - weight(a));
}

// Each draws in its box, and returns false if the view has nothing for it.
const CHARTS = {
  ...OWN_CHARTS,

  area(box, view) {
    const rows = eachBuild(view.rows.filter((row) => row[view.size]));
    if (!rows.length) return false;
    const resources = Object.keys(data.headings).filter((key) => rows[0][key] !== null);
    const resource = resources.includes(state.resource) ? state.resource : view.size;
    const menu = html("select", { "aria-label": "Resource" },
      ...resources.map((key) => html("option", { value: key }, data.headings[key])));
    menu.value = resource;
    menu.onchange = () => {
      state.resource = menu.value;
      draw();
      box.querySelector("select").focus();
    };
    const groups = data.groups.filter((group) => rows.some((row) => group in row.groups));
    const colour = (group) => hue(data.groups.indexOf(group));
    box.append(legend(groups.map((group) => [group, colour(group)])));
    box.firstChild.prepend(menu);
    stackedBars(box, rows.map((row) => ({
      name: row.name,
      figure: number(row[resource]),
      parts: groups.map((group) => {
        const value = row.groups[group]?.[resource] ?? 0;
        return { value, colour: colour(group), tip: `${row.name}\n${group}: ${number(value)} ${SIZES[resource]}` };
      }),
    })));
  },

  fmax(box, view) {
    const rows = eachBuild(view.rows.filter((row) => row.fmax_mhz));
    if (!rows.length) return false;
    box.append(familyLegend(rows));
    dotRanges(box, rows.map((row) => ({
      name: row.name,
      colour: colourOf(row),
      figure: row.fmax_mhz.toFixed(1),
      dots: Object.entries(row.fmax_by_seed).map(([seed, value]) => (
        { value, tip: `${row.name}\nseed ${seed}: ${value.toFixed(1)} MHz` })),
    })));
  },
};

function draw() {
  const index = data.views.indexOf(state.view);
  all("[data-view]").forEach((part) => (part.hidden = Number(part.dataset.view) !== index));
  all("nav button").forEach((button, place) => button.setAttribute("aria-pressed", place === index));
  const scrolled = [scrollY, ...all(".strips").map((list) => list.scrollTop)];
  const drawn = (figure) => {
    figure.lastElementChild.replaceChildren();
    return CHARTS[figure.id](figure.lastElementChild, state.view) !== false;
  };
  // A chart's width depends on which others are shown, so the first pass only finds that out.
  all("figure").forEach((figure) => (figure.hidden = !drawn(figure)));
  all("figure:not([hidden])").forEach(drawn);
  all("[data-name]").forEach((part) => part.classList.toggle("chosen", part.dataset.name === state.chosen));
  scrollTo(scrollX, scrolled.shift());
  all(".strips").forEach((list, place) => (list.scrollTop = scrolled[place] ?? 0));
}

function show(view) {
  Object.assign(state, { view, chosen: view.pick });
  draw();
}

function sortBy(heading) {
  const sign = heading.ariaSort === "descending" ? 1 : -1;
  for (const other of heading.parentNode.children) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const body = heading.closest("table").tBodies[0];
  const value = (row) => row.cells[heading.cellIndex].dataset.value;
  body.append(...[...body.rows].sort((a, b) => !value(a) - !value(b) || sign * (value(a) - value(b))));
}

function showTip(event) {
  const [tip, source] = [document.getElementById("tip"), event.target.closest?.("[data-tip]")];
  tip.hidden = !source;
  if (!source) return;
  tip.textContent = source.dataset.tip;
  tip.style.left = 0;
  const room = document.documentElement.clientWidth - tip.offsetWidth - 4;
  const above = event.clientY - tip.offsetHeight - 14;
  tip.style.left = `${Math.max(4, Math.min(event.clientX + 12, room))}px`;
  tip.style.top = `${above < 0 ? event.clientY + 18 : above}px`;
}

document.querySelector("nav").hidden = data.views.length < 2;
all("nav button").forEach((button, index) => (button.onclick = () => show(data.views[index])));
all("thead th").forEach((heading) => (heading.onclick = () => sortBy(heading)));
addEventListener("pointermove", showTip);
addEventListener("click", (event) => {
  showTip(event);
  const name = event.target.closest?.("[data-name]")?.dataset.name;
  if (name === undefined) return;
  state.chosen = name;
  draw();
});
addEventListener("resize", draw);
show(data.views[0]);
