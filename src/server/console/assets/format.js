// Numbers and times, for people.

const NONE = '–';

// For a count or a mean, where three digits will do.
export function number(value) {
  if (!Number.isFinite(value)) return NONE;
  const digits =
      Math.abs(value) >= 100 ? {maximumFractionDigits: 0} : {maximumSignificantDigits: 3};
  return value.toLocaleString('en', digits);
}

// For a value in a record: four digits, or else cents. One that would then seem to lie on a round
// number, as 509.998 would on a cut-off of 510, gets more.
export function precise(value) {
  if (!Number.isFinite(value)) return NONE;
  const size = Math.abs(value);
  if (size >= 1e15 || (size < 1e-6 && size > 0)) return value.toExponential(3);
  const whole = size >= 100 ? Math.floor(Math.log10(size)) + 1 : 2;
  const rounded = (digits) => Number(value.toPrecision(digits));
  let digits = whole + 2;
  while (digits < 8 && rounded(digits) !== value && rounded(digits) === rounded(digits - 2))
    ++digits;
  return value.toLocaleString('en', {maximumSignificantDigits: digits, useGrouping: size >= 1e4});
}

export const percent = (share, places = 1) =>
    Number.isFinite(share) ? `${(100 * share).toFixed(places)}%` : NONE;

export function duration(seconds) {
  if (!Number.isFinite(seconds)) return NONE;
  if (seconds >= 1) return `${number(seconds)} s`;
  return seconds >= 1e-3 ? `${number(seconds * 1e3)} ms` : `${number(seconds * 1e6)} µs`;
}

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? '' : 's'}`;

// How long ago a time was, in its largest unit.
export function age(time) {
  const minutes = Math.max(0, (Date.now() - Date.parse(time)) / 60e3);
  const [size, unit] = minutes >= 2880 ? [1440, 'day'] :
      minutes >= 120                   ? [60, 'hour'] :
                                         [1, 'minute'];
  return counted(Math.floor(minutes / size), unit);
}

export const moment = (time) => time.slice(0, 16).replace('T', ' ');
// An input that is only a date is held as midnight.
export const withoutMidnight = (text) => text.replace(/^(\d{4}-\d\d-\d\d)T00:00:00Z$/, '$1');
export const shortHash = (version) => version.slice(0, 8);
export const sum = (values) => values.reduce((total, value) => total + value, 0);
