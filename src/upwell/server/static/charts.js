import { svg } from "./dom.js";

const WIDTH = 150, HEIGHT = 30, MARGIN = 3;

const frame = (label, width, ...shapes) =>
  svg("svg", { viewBox: `0 0 ${width} ${HEIGHT}`, width, height: HEIGHT, role: "img" }, svg("title", {}, label), ...shapes);

// The past as a line, and then the forecast with its interval.
export function forecastChart({ history, expected, low, high }) {
  const most = Math.max(1, high ?? 0, expected, ...history);
  const x = (step) => MARGIN + (step * (WIDTH - 2 * MARGIN)) / history.length;
  const y = (count) => HEIGHT - MARGIN - (count / most) * (HEIGHT - 2 * MARGIN);
  const now = `${x(history.length - 1)},${y(history.at(-1))}`, next = x(history.length);
  return frame(
    `Past counts: ${history.join(", ")}. Forecast: ${Math.round(expected)}.`,
    WIDTH,
    svg("polygon", { class: "interval", points: `${now} ${next},${y(high ?? expected)} ${next},${y(low ?? expected)}` }),
    svg("polyline", { class: "past", points: history.map((count, step) => `${x(step)},${y(count)}`).join(" ") }),
    svg("polyline", { class: "ahead", points: `${now} ${next},${y(expected)}` }),
    svg("circle", { class: "dot", cx: next, cy: y(expected), r: 2.5 }),
  );
}

export function barChart(counts, label) {
  const most = Math.max(1, ...counts), step = 5;
  const bars = counts.map((count, place) => {
    const height = Math.max(1, (count / most) * HEIGHT);
    return svg("rect", { class: count ? "dot" : "none", x: place * step, y: HEIGHT - height, width: step - 1, height });
  });
  return frame(label, counts.length * step, ...bars);
}
