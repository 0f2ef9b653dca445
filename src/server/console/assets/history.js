// The log's counts over a period, which several pages show.

import {address, inquire} from './api.js';
import {endUnseenCharts} from './charts.js';
import {el, progress, show} from './dom.js';
import {sum} from './format.js';

const PERIODS = [
  ['6h', '6 hours'], ['24h', '24 hours'], ['7d', '7 days'], ['30d', '30 days'], ['365d', 'A year'],
  ['all', 'All']
];
const REDRAW_MILLISECONDS = 1500;

// Each row counts one `name` of a `topic` in each step of time, for one version.
class History {
  constructor(reply, period) { Object.assign(this, reply, {period}); }

  // Unless it is told otherwise, those of the answers that were given.
  select(wanted) {
    const terms = Object.entries({kind: 'answer', ...wanted});
    return this.rows.filter((row) => terms.every(([key, value]) => row[key] === value));
  }

  count(wanted) { return sum(this.select(wanted).map((row) => sum(row.counts))); }

  series(wanted, column = 'counts') {
    const rows = this.select(wanted);
    return Array.from({length: this.steps}, (_, i) => sum(rows.map((row) => row[column][i])));
  }

  mean(wanted) { return sum(this.series(wanted, 'totals')) / this.count(wanted); }

  // Each value of a member as [value, count], the commonest first.
  ranked(wanted, member = 'name') {
    const values = [...new Set(this.select(wanted).map((row) => row[member]))];
    return values.map((value) => [value, this.count({...wanted, [member]: value})])
        .sort((a, b) => b[1] - a[1]);
  }

  timeAt(step) { return new Date(Date.parse(this.start) + 1000 * this.step * step); }

  // With an offset of -1, the day on which the step before ends.
  dayAt(step, offset = 0) {
    return new Date(this.timeAt(step).getTime() + offset).toISOString().slice(0, 10);
  }

  get labels() {
    const days = this.step * this.steps / 86400;
    const day = {day: 'numeric', month: 'short', year: days > 400 ? 'numeric' : undefined};
    const hour = {hour: '2-digit', minute: '2-digit'};
    const parts = this.step >= 86400 ? day : days > 1.1 ? {...day, ...hour} : hour;
    const format = new Intl.DateTimeFormat('en-GB', {...parts, timeZone: 'UTC'});
    return Array.from({length: this.steps}, (_, step) => format.format(this.timeAt(step)));
  }

  get stepName() {
    const names = {600: '10 minutes', 3600: 'hour', 21600: '6 hours', 86400: 'day', 604800: 'week'};
    return names[this.step] ?? `${this.step / 604800} weeks`;
  }
}

export const periodPicker = (view, decision, parameters, {period}) =>
    el('div', {class: 'periods'},
       PERIODS.map(
           ([last, text]) =>
               el('a', {
                 href: address(view, decision, {...parameters, last}),
                 'aria-current': last === period && 'true'
               },
                  text)));

// Shows in `root` what `draw` makes of the history, and again as the server reads more of its log.
// With no period named, it takes 30 days, or all time if the log leaves the first of those empty.
export async function showHistory(root, decision, named, draw) {
  let period = named ?? '30d';
  let drawnAt = -Infinity;
  while (root.isConnected) {
    const reply = await inquire('history', decision, {since: period !== 'all' && period});
    const history = new History(reply, period);
    const isWhole = history.read === 1;
    const firstWeek = history.series({topic: 'outcome'}).slice(0, 7);
    if (isWhole && !named && period !== 'all' && sum(firstWeek) === 0) {
      period = 'all';
      continue;
    }
    if (isWhole || performance.now() - drawnAt > REDRAW_MILLISECONDS) {
      show(
          root, !isWhole && progress('Reading the log, the newest first', history.read),
          draw(history));
      endUnseenCharts();
      drawnAt = performance.now();
    }
    if (isWhole) return history;
  }
}

// The versions in service as [hash, role], the live one first. The previous version may be a shadow
// too, and is then listed as that.
export function rolesOf({live, canary, shadows, previous}) {
  const roles = [
    [live, 'live'], [canary, 'canary'], ...shadows.map((each) => [each, 'shadow']),
    [previous, 'previous']
  ];
  return roles.filter(([hash], i) => hash && roles.findIndex(([other]) => other === hash) === i);
}
