// The frame of the console: the key, the pages, and the decision that they show.

import {address, call, currentAddress, hasKey, setKey} from './api.js';
import {endUnseenCharts} from './charts.js';
import {el, field, problem, show} from './dom.js';
import {drift} from './drift.js';
import {dryRun} from './dry_run.js';
import {overview} from './overview.js';
import {policy} from './policy.js';
import {drafts, record} from './record.js';
import {reviews} from './reviews.js';
import {search} from './search.js';
import {server} from './server.js';
import {shadow} from './shadow.js';
import {versions} from './versions.js';

// Each is drawn as draw(root, decision, parameters). One that is `under` another has no link.
const PAGES = [
  {name: 'overview', title: 'Overview', draw: overview},
  {name: 'search', title: 'Decisions', draw: search},
  {name: 'record', title: 'Record', draw: record, under: 'search'},
  {name: 'reviews', title: 'Reviews', draw: reviews},
  {name: 'policy', title: 'Policy', draw: policy},
  {name: 'versions', title: 'Versions', draw: versions},
  {name: 'shadow', title: 'Shadow', draw: shadow},
  {name: 'drift', title: 'Drift', draw: drift},
  {name: 'try', title: 'Dry run', draw: dryRun},
  {name: 'server', title: 'Server', draw: server},
];
const [main, nav, chooser, forget] =
    ['main', 'nav', '#decision', '#forget'].map((name) => document.querySelector(name));

function keyForm(refusal) {
  const key =
      el('input', {type: 'password', required: true, pattern: '[ -~]+', autocomplete: 'off'});
  const submit = (event) => {
    event.preventDefault();
    setKey(key.value.trim());
    open();
  };
  return el(
      'form', {class: 'card key', onsubmit: submit}, el('h3', {}, 'This server needs a key'),
      field('API key', key),
      el('div', {class: 'actions'}, el('button', {class: 'primary'}, 'Open')),
      hasKey() ? problem(refusal) : el('p', {}, 'The key is kept in this tab until you close it.'));
}

// Each page gets a root of its own, and knows that it was left when that is no longer connected.
async function open() {
  const root = el('div');
  show(main, root);
  endUnseenCharts();
  forget.hidden = !hasKey();
  let decisions;
  try {
    decisions = await call('/v1/decisions');
  } catch (error) {
    show(nav);
    chooser.hidden = true;
    show(root, error.status === 401 || error.status === 403 ? keyForm(error) : problem(error));
    return;
  }
  if (!root.isConnected) return;

  const [view, {decision: named, ...parameters}] = currentAddress();
  const decision = decisions.find(({name}) => name === named) ?? decisions[0];
  const pages = decision ? PAGES : PAGES.slice(-1);
  const page = pages.find(({name}) => name === view) ?? pages[0];
  const section = page.under ?? page.name;
  document.title = [page.title, decision?.name, 'Tael'].filter(Boolean).join(' · ');
  show(
      nav,
      pages.filter(({under}) => !under)
          .map(
              ({name, title}) => el(
                  'a', {href: address(name, decision), 'aria-current': name === section && 'page'},
                  title)));
  show(
      chooser,
      decisions.map(
          ({name}) => el('option', {value: name, selected: name === decision.name}, name)));
  chooser.hidden = !decision;
  chooser.onchange = () => (location.hash = address(section, {name: chooser.value}));
  try {
    await page.draw(root, decision, parameters);
  } catch (error) {
    root.append(problem(error));
  }
}

forget.addEventListener('click', () => {
  sessionStorage.clear();
  drafts.clear();
  open();
});
addEventListener('hashchange', open);
open();
