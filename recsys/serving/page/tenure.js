// Tenure against the offer, with a slider that moves along the curve.

import { amount, html, svg } from "./elements.js";

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [620, 260, 40, 30, 34, 24];
const STEPS = 60;

export function offersAround({ market, low, high }) {
  const [least, most] = [Math.min(market, low), Math.max(market, high)];
  const margin = (most - least) / 2 || Math.abs(market) / 10 || 1;
  const [from, to] = [least > 0 ? Math.max(least - margin, least / 2) : least - margin, most + margin];
  return Array.from({ length: STEPS + 1 }, (_, step) => from + ((to - from) * step) / STEPS);
}

export function tenurePlot({ market, tailored, tenure }) {
  const [from, to] = [tenure[0].offer, tenure.at(-1).offer];
  const longest = Math.max(...tenure.map(point => point.years));
  const tick = [0.1, 0.25, 0.5, 1, 2, 5, 10, 25].find(each => longest <= 5 * each) ?? longest / 5;
  const ticks = Array.from({ length: Math.ceil(longest / tick) + 1 }, (_, step) => step * tick);
  const x = offer => LEFT + ((offer - from) / (to - from)) * (WIDTH - LEFT - RIGHT);
  const y = years => HEIGHT - BOTTOM - (years / ticks.at(-1)) * (HEIGHT - BOTTOM - TOP);
  const label = (text, left, top, anchor) => svg("text", { x: left, y: top, "text-anchor": anchor }, text);
  const mark = (name, offer, top) => [
    svg("line", { class: "mark", x1: x(offer), x2: x(offer), y1: top + 4, y2: y(0) }),
    label(name, x(offer), top, "middle"),
  ];

  const dot = svg("circle", { r: 5 });
  const plot = svg(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Years of tenure against the offer" },
    ...ticks.flatMap(years => [
      svg("line", { x1: LEFT, x2: WIDTH - RIGHT, y1: y(years), y2: y(years) }),
      label(amount(years), LEFT - 8, y(years) + 4, "end"),
    ]),
    ...[0, 1, 2, 3, 4]
      .map(quarter => from + ((to - from) * quarter) / 4)
      .map(offer => label(amount(offer, { maximumSignificantDigits: 3 }), x(offer), HEIGHT - 5, "middle")),
    ...mark("market", market, 12),
    ...(tailored === market ? [] : mark("tailored", tailored, 26)),
    svg("polyline", { points: tenure.map(point => `${x(point.offer)},${y(point.years)}`).join(" ") }),
    dot,
  );

  const start = Math.round(((tailored - from) / (to - from)) * STEPS);
  const [reading, slider] = [html("output", {}), html("input", { type: "range", max: STEPS, value: start })];
  slider.oninput = () => {
    const { offer, years } = tenure[slider.value];
    dot.setAttribute("cx", x(offer));
    dot.setAttribute("cy", y(years));
    reading.textContent = `An offer of ${amount(offer)} goes with ${years.toFixed(1)} years`;
  };
  slider.oninput();
  const caveat = html("small", {}, "This is an association in past hires, not the effect of an offer.");
  return [html("h2", {}, "Median tenure, in years"), plot, html("label", {}, reading, slider), caveat];
}
