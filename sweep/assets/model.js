
// The charts of a sweep whose workload is a model.

const familyOf = (row) => row.recipe;
const milliseconds = (row, cycles) => `${number(cycles / row.clock_mhz / 1000)} ms`;

function describe(row, view) {
  return [
    `${row.name}; ${view.title}`,
    `${number(row.tokens_per_second)} ${data.speedTitle}, at ${number(row.clock_mhz)} MHz`,
    row.perplexity && `perplexity ${number(row.perplexity)}`,
    `${number(sizeOf(row, view))} ${SIZES[view.size]}`,
    view.excluded[row.name],
    row.flags,
  ].filter(Boolean).join("\n");
}

/** Plots the speed of `rows` against `across(row)`. `lines(points, end)` gives the fronts. */
function speedChart(box, view, rows, across, axis, lines) {
  if (!rows.length) return false;
  const points = rows.map((row) => ({
    ...point(row, view, across(row), row.tokens_per_second),
    label: [state.chosen, view.pick].includes(row.name) && row.name,
    recipe: row.recipe,
  }));
  box.append(familyLegend(view.rows));
  scatter(box, {
    points,
    height: 360,
    x: { ...axis, log: spread(points.map((p) => p.x)) },
    y: { title: data.speedTitle, zero: true, log: spread(points.map((p) => p.y)) },
    lines: (xs, ys) => lines(points, xs.high, ys),
  });
}

const OWN_CHARTS = {
  quality(box, view) {
    const [rows, own] = [ranked(view).filter((row) => row.perplexity), data.densePerplexity];
    const axis = { title: "perplexity", include: [own] };
    return speedChart(box, view, rows, (row) => row.perplexity, axis, (points, end, ys) => [
      { kind: "front", path: staircase(points, end) },
      { kind: "mark-line", path: [[own, ys.low], [own, ys.high]], label: { text: "float model", x: own, y: ys.high } },
    ]);
  },

  pareto(box, view) {
    const axis = { title: SIZES[view.size] };
    return speedChart(box, view, ranked(view), (row) => sizeOf(row, view), axis, (points, end) =>
      unique(points.map((p) => p.recipe)).map((recipe) => {
        const own = points.filter((p) => p.recipe === recipe);
        return { kind: "front", colour: own[0].colour, path: staircase(own, end) };
      }));
  },

  steps(box, view) {
    const rows = view.rows.filter((row) => row.tokens_per_second);
    if (!rows.length) return false;
    box.append(legend(Object.keys(rows[0].steps).map((step, index) => [step, hue(index)])));
    stackedBars(box, rows.map((row) => ({
      name: row.name,
      figure: milliseconds(row, row.estimated_cycles),
      parts: Object.entries(row.steps).map(([step, cycles], index) => ({
        value: cycles / row.clock_mhz,
        colour: hue(index),
        tip: `${row.name}\n${step}: ${milliseconds(row, cycles)}`,
      })),
    })));
  },
};
