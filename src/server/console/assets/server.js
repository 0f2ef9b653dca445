// What the server holds, and how it is doing now.

import {call} from './api.js';
import {emptyChart} from './charts.js';
import {badge, bar, card, el, figures, panel, problem, show, table, title, toned} from './dom.js';
import {duration, number, percent, shortHash} from './format.js';
import {rolesOf} from './history.js';
import {Metrics} from './metrics.js';

const POLL_MILLISECONDS = 1000;
const SPAN_SECONDS = 60;
const DECISIONS = 'tael_decisions_total';
const INFERENCES = 'nv_inference_request_success';
const REQUESTS = 'tael_tenant_requests_total';
const REQUEST_TIMES = 'tael_tenant_request_seconds';

// The readings of the last SPAN_SECONDS.
class Readings {
  readings = [];
  steps = [];

  add(now) {
    const hasRestarted = this.now && now.sum(REQUESTS) < this.now.sum(REQUESTS);
    if (hasRestarted) [this.readings, this.steps] = [[], []];
    if (this.now) this.steps.push(now.since(this.now));
    this.readings.push(now);
    while (now.seconds - this.readings[0].seconds > SPAN_SECONDS) {
      this.readings.shift();
      this.steps.shift();
    }
    this.recent = now.since(this.readings[0]);
  }

  get now() { return this.readings.at(-1); }

  rate(name, labels) {
    const last = this.steps.slice(-3);
    const total = (part) => last.reduce((sum, step) => sum + part(step), 0);
    return total((step) => step.sum(name, labels)) / total((step) => step.seconds);
  }

  // The last minute if anything happened in it, and else all time; and which, in words.
  period(counter, labels) {
    return this.recent.sum(counter, labels) > 0 ?
        [this.recent, `in the last ${Math.round(this.recent.seconds)} s`] :
        [this.now, 'since the start'];
  }
}

function headline(history) {
  const [times, when] = history.period(`${REQUEST_TIMES}_count`);
  const refused = history.rate(REQUESTS, {outcome: 'refused'});
  const failing = history.now.sum('tael_log_failing') > 0;
  return [
    failing &&
        problem(new Error('The decision log cannot be written, so decisions are being refused.')),
    figures([
      ['Requests a second', number(history.rate(REQUESTS))],
      ['Median', duration(times.quantile(REQUEST_TIMES, 0.5)), false, when],
      ['99th percentile', duration(times.quantile(REQUEST_TIMES, 0.99)), false, when],
      ['Refused a second', number(refused), refused > 0 && 'bad'],
      ['Waiting', number(Math.round(history.now.sum('tael_queue_depth') * 10) / 10)],
      ['Memory', `${number(history.now.sum('process_resident_memory_bytes') / 1e6)} MB`],
    ]),
  ];
}

function plotTrends(history, [answers, delays]) {
  // The axis spans the whole minute from the start, so the line moves and does not shrink.
  const before = Array(Math.max(0, SPAN_SECONDS - history.steps.length)).fill(NaN);
  const seen = history.readings.slice(1).map((each) => history.now.seconds - each.seconds);
  const ages = [...before.map((_, i) => (seen[0] ?? -1) + before.length - i), ...seen].map(
      (age) => `${Math.round(age)} s ago`);
  const line = (name, measure) => ({name, values: [...before, ...history.steps.map(measure)]});
  const rates = (counter, label) =>
      history.now.labelValues(counter, label)
          .map((name) => line(name, (step) => step.sum(counter, {[label]: name}) / step.seconds));
  const times = [['median', 0.5], ['99th percentile', 0.99]].map(
      ([name, share]) => line(name, (step) => step.quantile(REQUEST_TIMES, share)));
  answers.plot(ages, [...rates(DECISIONS, 'decision'), ...rates(INFERENCES, 'model')]);
  delays.plot(ages, times);
}

function stages(history, histogram, labels, name) {
  const [metrics, when] = history.period(`${histogram}_count`, labels);
  if (metrics.sum(`${histogram}_count`, labels) === 0) return null;
  const names = metrics.labelValues(`${histogram}_count`, 'stage', labels);
  const longest = Math.max(...names.map((stage) => metrics.mean(histogram, {...labels, stage})));
  const rows = names.map((stage) => {
    const mean = metrics.mean(histogram, {...labels, stage});
    return [
      stage, duration(metrics.quantile(histogram, 0.99, {...labels, stage})),
      [duration(mean), bar(mean / longest)]
    ];
  });
  return panel(
      `${name}: time by stage, ${when}`, table(['Stage', '99th percentile', 'Mean'], rows));
}

function batchSizes(history, model) {
  const [metrics, when] = history.period('tael_batch_rows_count', {model});
  const total = metrics.sum('tael_batch_rows_count', {model});
  if (total === 0) return null;
  const all = metrics.ranges('tael_batch_rows', {model});
  const ranges = all.slice(0, Math.max(all.findLastIndex((range) => range.count > 0) + 1, 6));
  const labels = ranges.map(
      ({low, high}) => high === Infinity ? `> ${low}` :
          high - low === 1 ? `${high}` :
                             `${low + 1}–${high}`);
  const rows =
      ranges.map(({count}, i) => [labels[i], [percent(count / total, 0), bar(count / total)]]);
  return panel(`${model}: rows in a batch, ${when}`, table(['Rows', 'Share of batches'], rows));
}

function decisionTable(history, decisions) {
  const rows = decisions.flatMap((decision) => {
    const {name, share = 0} = decision;
    return rolesOf(decision).map(([version, role]) => {
      const traffic = {live: 1 - share, canary: share}[role];
      const labels = {decision: name, version};
      const total = history.now.sum(DECISIONS, labels);
      const mix = history.now.select(DECISIONS, labels)
                      .map((each) => `${each.labels.outcome} ${percent(each.value / total, 0)}`);
      return [
        name, el('code', {title: version}, shortHash(version)),
        badge(role, role === 'live' ? 'good' : 'plain'), mix.join(', '), percent(traffic, 0),
        number(history.rate(DECISIONS, labels)), number(total)
      ];
    });
  });
  const fallbacks = history.now.select('tael_decision_fallbacks_total')
                        .map(
                            ({labels, value}) =>
                                el('p', {class: 'warn'},
                                   `${labels.decision}: ${labels.cause} led to ${labels.used} for ${
                                       number(value)}`));
  const refusals =
      history.now.select('tael_decision_refusals_total')
          .map(
              ({labels, value}) =>
                  el('p', {class: 'bad'},
                     `${labels.decision}: no decision (${labels.status}) for ${number(value)}`));
  return card(
      table(
          ['Decision', 'Version', 'Role', 'Outcomes', 'Traffic', 'A second', 'In all'], rows, 4,
          [1, 3, 4]),
      fallbacks, refusals);
}

function modelTable(history, models) {
  const rows = models.map(({name, version = '', state = '', reason}) => {
    const labels = {model: name, version};
    const count = (counter) => number(history.now.sum(counter, labels));
    const status = toned(
        [state.toLowerCase() || 'not loaded', reason].filter(Boolean).join(': '),
        state === 'READY' ? 'good' : 'warn');
    return [
      name, version, status, number(history.now.mean('tael_batch_rows', labels)),
      count('nv_inference_request_failure'), number(history.rate(INFERENCES, labels)),
      count(INFERENCES)
    ];
  });
  return card(table(
      ['Model', 'Version', 'State', 'Mean batch', 'Failed', 'A second', 'In all'], rows, 3,
      [1, 3]));
}

function tenantTable(history) {
  const rows = history.now.select('tael_tenant_slo_attainment').map(({labels, value: attained}) => {
    const [times] = history.period(`${REQUEST_TIMES}_count`, labels);
    const goal = history.now.sum('tael_tenant_goal_seconds', labels);
    const count = (outcome) => number(history.now.sum(REQUESTS, {...labels, outcome}));
    return [
      labels.tenant, labels.tier, goal ? duration(goal) : 'none',
      duration(times.quantile(REQUEST_TIMES, 0.99, labels)),
      goal && times.sum(REQUESTS, labels) > 0 ?
          toned(percent(attained, 2), attained >= 0.99 ? 'good' : 'bad') :
          '–',
      count('refused'), count('over_quota'), number(history.rate(REQUESTS, labels))
    ];
  });
  return card(table(
      [
        'Tenant', 'Tier', 'Goal', '99th percentile', 'Within goal', 'Refused', 'Over quota',
        'A second'
      ],
      rows, 2, [1, 2, 6, 7]));
}

function draw(history, decisions, models) {
  const modelNames = history.now.labelValues(INFERENCES, 'model');
  return [
    decisions.length > 0 && decisionTable(history, decisions),
    models.length > 0 && modelTable(history, models),
    tenantTable(history),
    el('div', {class: 'halves'},
       decisions.map(
           ({name}) => stages(history, 'tael_decision_stage_seconds', {decision: name}, name)),
       modelNames.map(
           (model) =>
               [stages(history, 'tael_stage_seconds', {model}, model),
                batchSizes(history, model)])),
  ];
}

export async function server(root) {
  const history = new Readings();
  const [top, tables] = [el('div'), el('div')];
  const trends = [
    emptyChart('Answers a second', {type: 'line', names: true}),
    emptyChart('Time to answer', {type: 'line', format: duration}),
  ];
  const charts = el('section', {class: 'charts', hidden: true}, trends);
  const idle =
      el('p', {}, 'Charts appear here while requests come. The overview has the longer history.');
  show(
      root, title('Server'), el('p', {}, 'This replica, over the last minute.'), top, idle, charts,
      tables);
  while (root.isConnected) {
    try {
      const [text, decisions, models] = await Promise.all(
          [call('/metrics'), call('/v1/decisions'), call('/v2/repository/index', {})]);
      if (!root.isConnected) return;
      history.add(Metrics.parse(text));
      plotTrends(history, trends);
      idle.hidden = history.recent.sum(REQUESTS) > 0;
      charts.hidden = !idle.hidden;
      // Drawing again would undo a selection that is about to be copied.
      if (getSelection().isCollapsed) {
        show(top, headline(history));
        show(tables, draw(history, decisions, models));
      }
    } catch (error) {
      show(top, problem(error));
    }
    await new Promise((wake) => setTimeout(wake, POLL_MILLISECONDS));
  }
}
