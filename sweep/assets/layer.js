
// The charts of a sweep whose workload is a layer.

const SPEEDS = { gmacs: "GMAC/s", macs_per_cycle: "MAC/cycle" };
const familyOf = (row) => row.pattern;

function joules(value) {
  const [size, unit] = [[1, "J"], [1e-3, "mJ"], [1e-6, "µJ"]].find(([s]) => value >= s) ?? [1e-9, "nJ"];
  return `${number(value / size)} ${unit}`;
}

function describe(row, view) {
  const gain = row.speedup ?? row.cycle_speedup;
  return [
    `${row.name}; ${view.title}`,
    row[view.speed] && `${number(row[view.speed])} ${SPEEDS[view.speed]}` + (gain ? `, ${number(gain)}× dense` : ""),
    sizeOf(row, view) && `${number(sizeOf(row, view))} ${SIZES[view.size]}`,
    row.fmax_mhz && `${number(row.fmax_mhz)} MHz`,
    row.perplexity && `perplexity ${number(row.perplexity)} (${row.quality})`,
    row.accuracy && `accuracy ${percent(row.accuracy)} (${row.quality})`,
    row.layer_error && `layer error ${percent(row.layer_error)}`,
    view.excluded[row.name],
    row.flags,
  ].filter(Boolean).join("\n");
}

const OWN_CHARTS = {
  pareto(box, view) {
    const rows = ranked(view);
    if (!rows.length) return false;
    const points = rows.map((row) => ({
      ...point(row, view, sizeOf(row, view), row[view.speed]),
      range: view.speed === "gmacs" ? [row.gmacs_min, row.gmacs_max] : undefined,
      label: (row.pareto || [state.chosen, view.pick].includes(row.name)) && row.name,
    }));
    const front = points.filter((_, index) => rows[index].pareto);
    box.append(familyLegend(view.rows));
    scatter(box, {
      points,
      height: 380,
      x: { title: SIZES[view.size], log: spread(points.map((p) => p.x)) },
      y: { title: `${SPEEDS[view.speed]}, dense-equivalent`, zero: true, log: spread(points.map((p) => p.y)) },
      lines: (xs) => [{ kind: "front", path: staircase(front, xs.high) }],
    });
  },

  energy(box, view) {
    const rows = view.rows.filter((row) => row.energy_j);
    if (!rows.length) return false;
    const parts = unique(rows.flatMap((row) => Object.keys(row.energy_parts_j)));
    const words = (part) => part.replaceAll("_", " ");
    const colour = (part) => {
      const index = parts.indexOf(part);
      return hue(part === "off_chip" ? GREY : index + (index >= GREY));
    };
    box.append(legend(parts.map((part) => [words(part), colour(part)])));
    stackedBars(box, rows.map((row) => ({
      name: row.name,
      figure: joules(row.energy_j),
      parts: Object.entries(row.energy_parts_j).map(([part, value]) => (
        { value, colour: colour(part), tip: `${row.name}\n${words(part)}: ${joules(value)}` })),
    })));
  },

  roofline(box, view) {
    const measured = (each) => each.rows.filter((row) => row.macs);
    const rows = measured(view).sort((a, b) => (b.name === state.chosen) - (a.name === state.chosen));
    if (!rows.length) return false;
    const at = (row, each) => point(row, each, row.macs / row.bytes_read, row.macs / row.cycles);
    const others = data.views.filter((other) => other !== view && other.target === view.target);
    const points = [
      ...rows.map((row) => ({ ...at(row, view), faint: false })),
      ...others.flatMap((other) => measured(other).map((row) => ({ ...at(row, other), faint: true }))),
    ];
    const machines = [...new Map(rows.map(({ build: { config: { pes, bus_bits } } }) => (
      [`${pes} ${bus_bits}`, { pes, bytes: bus_bits / 8 }]))).values()];
    const roof = ({ pes, bytes }, xs, ys) => {
      const [start, ridge] = [Math.max(xs.low, ys.low / bytes), pes / bytes];
      const path = [[start, start * bytes], [ridge, pes], [xs.high, pes]];
      return { kind: "roof", path, label: { text: `${pes} PEs`, x: xs.high, y: pes } };
    };
    const slope = (bytes, xs, ys) => {
      const x = Math.max(xs.low, ys.low / bytes) * 1.3;
      return { kind: "roof", path: [], label: { text: `${8 * bytes}-bit bus`, x, y: x * bytes } };
    };
    box.append(familyLegend(view.rows));
    scatter(box, {
      points,
      height: 320,
      x: { title: "multiplies done a byte read", log: true, include: machines.map((m) => m.pes / m.bytes / 2) },
      y: { title: "multiplies done a cycle", log: true, include: machines.flatMap((m) => [m.pes, m.pes / 2]) },
      lines: (xs, ys) => [
        ...machines.map((machine) => roof(machine, xs, ys)),
        ...unique(machines.map((m) => m.bytes)).map((bytes) => slope(bytes, xs, ys)),
      ],
    });
  },

  quality(box, view) {
    const has = (key) => ranked(view).filter((row) => row[key] !== null);
    const [key, title, factor, caption] = [
      ["perplexity", "perplexity", 1, "Of the whole model, for the builds that a quality file suits. Lower is better."],
      ["accuracy", "mean accuracy, %", 100, "On the model's tasks, for the builds that a quality file suits."],
      ["layer_error", "layer error, %", 100, "On this one layer; lower is better. Give the grid quality files to see a whole model's."],
    ].find(([name]) => has(name).length) ?? [];
    if (!key) return false;
    box.previousElementSibling.textContent = caption;
    const points = has(key).map((row) => ({
      ...point(row, view, row[view.speed], factor * row[key]),
      label: [state.chosen, view.pick].includes(row.name) && row.name,
    }));
    box.append(familyLegend(view.rows.filter((row) => row[key] !== null)));
    scatter(box, {
      points,
      height: 320,
      x: { title: SPEEDS[view.speed], zero: true },
      y: { title, zero: key === "layer_error", log: key === "perplexity" && spread(points.map((p) => p.y)) },
    });
  },
};
