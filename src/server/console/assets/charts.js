// Charts, in the style of the report's pages. A series is {name, values}.

import {el, svg} from './dom.js';

const [WIDTH, LEFT, RIGHT, TOP, BOTTOM] = [510, 52, 495, 10, 140];

export const figure = (title, note, ...content) =>
    el('figure', {}, el('figcaption', {}, title), el('div', {class: 'legend'}, note), content);

const label = (x, y, anchor, text, degrees = 0) => svg(
    'text', {transform: `translate(${x} ${y}) rotate(${degrees})`, 'text-anchor': anchor}, text);

// `marks` draws the series, given the height at which each value stands.
function plot(title, series, format, height, marks) {
  const most = Math.max(0, ...series.flatMap((each) => each.values).filter(Number.isFinite)) || 1;
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power * 4 >= most * (1 - 1e-9));
  const steps = Math.ceil(most / step - 1e-9);
  const y = (value) => BOTTOM - ((value || 0) / (steps * step)) * (BOTTOM - TOP);
  const grid = Array.from(
      {length: steps + 1},
      (_, i) =>
          [svg('line', {x1: LEFT, x2: RIGHT, y1: y(i * step), y2: y(i * step)}),
           label(LEFT - 6, y(i * step) + 4, 'end', format(i * step)),
  ]);
  const legend = series.map(({name}, i) => el('span', {class: `s${i % 5}`}, el('i'), name));
  const picture = {viewBox: `0 0 ${WIDTH} ${height}`, role: 'img', 'aria-label': title};
  return figure(title, legend, svg('svg', picture, grid, marks(y)));
}

// `ages` are the seconds since each value, and `span` the most that the chart shows.
export function timeChart(title, ages, span, series, format) {
  const x = (age) => RIGHT - (Math.min(age, span) / span) * (RIGHT - LEFT);
  return plot(
      title, series, format, BOTTOM + 22,
      (y) =>
          [label(LEFT, BOTTOM + 16, 'start', `${span} s ago`),
           label(RIGHT, BOTTOM + 16, 'end', 'now'),
           series.map(({values}, s) => {
             const points = values.flatMap(
                 (value, i) => (Number.isFinite(value) ? [x(ages[i]), y(value)] : []));
             return svg('polyline', {class: `s${s % 5}`, points: points.join(' ')});
           }),
  ]);
}

export function barChart(title, labels, series, format) {
  const slot = (RIGHT - LEFT) / labels.length;
  const width = Math.min((0.8 * slot) / series.length, 48);
  const slanted = labels.some((text) => 6.5 * text.length > slot);
  return plot(title, series, format, BOTTOM + (slanted ? 78 : 22), (y) => labels.map((text, i) => {
    const middle = LEFT + (i + 0.5) * slot;
    const short = text.length > 18 ? `${text.slice(0, 17)}…` : text;
    return [
      label(middle, BOTTOM + 15, slanted ? 'end' : 'middle', short, slanted ? -35 : 0),
      series.map(({values}, s) => {
        const place = {x: middle + (s - series.length / 2) * width, y: y(values[i])};
        return svg(
            'rect', {class: `s${s % 5}`, ...place, width, height: BOTTOM - place.y},
            svg('title', {}, `${text}: ${format(values[i])}`));
      }),
    ];
  }));
}
