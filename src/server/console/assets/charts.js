// Charts, drawn by Chart.js in the colours of the page. It draws on a canvas, so a label is never
// markup. A series is {name, values}, and perhaps the `tone` of an outcome.

import {el} from './dom.js';
import {number} from './format.js';

const TONE_COLOURS = {
  good: '--s2',
  warn: '--s1',
  bad: '--s5'
};
const COLOURS = ['--s0', '--s1', '--s2', '--s3', '--s4', '--s5'];

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(name).trim();

function datasets(series, type) {
  const free = COLOURS.filter((name) => !series.some(({tone}) => TONE_COLOURS[tone] === name));
  let others = 0;
  return series.map(({name, values, tone}) => {
    const tint = colour(TONE_COLOURS[tone] ?? free[others++ % free.length]);
    const data = values.map((value) => (Number.isFinite(value) ? value : null));
    const style = type === 'line' ?
        {borderColor: tint, borderWidth: 2, pointRadius: data.length > 45 ? 1 : 2, spanGaps: true} :
        {maxBarThickness: 44, categoryPercentage: 0.86, barPercentage: 0.96};
    return {label: name, data, backgroundColor: tint, ...style};
  });
}

// A chart watches its canvas for as long as it lives, so one that has left the page must be ended.
export function endUnseenCharts() {
  for (const drawn of Object.values(Chart.instances)) {
    if (!drawn.canvas.isConnected) drawn.destroy();
  }
}

// Returns a figure, whose `plot(labels, series)` gives it its data. Where labels are too
// many to fit, it leaves some out, unless it `slants` them. A lone series has a legend only if the
// chart `names` it.
export function emptyChart(heading, {
  type = 'bar',
  format = number,
  stacked = false,
  slants = false,
  fromZero = true,
  names = false
} = {}) {
  Chart.defaults.color = colour('--faint');
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  const canvas = el('canvas', {role: 'img', 'aria-label': heading});
  const drawn = new Chart(canvas, {
    type,
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: {mode: 'index', intersect: false},
      scales: {
        x: {
          stacked,
          grid: {display: false},
          ticks: slants ? {} : {maxRotation: 0, autoSkipPadding: 16}
        },
        y: {
          stacked,
          beginAtZero: fromZero,
          grace: fromZero ? 0 : '50%',
          grid: {color: colour('--line'), drawBorder: false},
          ticks: {maxTicksLimit: 6, callback: (value) => format(value)},
        },
      },
      plugins: {
        legend: {align: 'start', labels: {boxWidth: 9, boxHeight: 9}},
        tooltip: {callbacks: {label: ({dataset, raw}) => `${dataset.label}: ${format(raw)}`}},
      },
    },
  });
  const figure =
      el('figure', {}, el('figcaption', {}, heading), el('div', {class: 'plot'}, canvas));
  figure.plot = (labels, series) => {
    drawn.data = {labels, datasets: datasets(series, type)};
    drawn.options.plugins.legend.display = series.length > 1 || names;
    drawn.update();
    return figure;
  };
  return figure;
}

export const chart = (heading, labels, series, options) =>
    emptyChart(heading, options).plot(labels, series);
