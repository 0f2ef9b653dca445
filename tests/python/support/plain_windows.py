"""Every kind of window, recomputed from a list of events by a plain loop.

The formulas are those of docs/internals/windows.md. Sums are whole numbers, and the few steps that
round do so in x87's 64 bits, as numpy's longdouble does.
"""

import base64
import math
from dataclasses import dataclass
from decimal import Decimal

import numpy as np

SECOND, HOUR, DAY = 10**6, 3600 * 10**6, 86400 * 10**6
Long = np.longdouble

EVERY_WINDOW = """
    name: pay
    customer: card
    inputs: {card: string, shop: string, amount: optional number, time: timestamp}
    features:
      count: {count: payments, by: shop, window: 1d}
      sum: {sum: amount, by: shop, window: 3d}
      mean: {mean: amount, by: shop, window: 3d, include_current: false}
      stddev: {stddev: amount, by: shop, window: 3d}
      min: {min: amount, by: shop, window: 1d, include_start: true}
      max: {max: amount, by: shop, window: 1d, where: amount < 400}
      cards: {distinct: card, by: shop, window: 2d}
      known: {seen_before: card, by: shop, window: 2d}
      since: {time_since_last: payments, by: card, window: 1d}
      first: {first: amount, by: shop, window: 2d}
      last: {last: card, by: shop, window: 2d}
      faded: {sum: amount, by: shop, window: 3d, half_life: 20m}
      weight: {count: payments, by: shop, window: 3d, half_life: 1d}
      usual: {mean: amount, by: shop, window: 3d, half_life: 20m, include_current: false}
      declines: {count: payments, by: shop, window: 1d, where: outcome == 'decline'}
      recent: {sequence: amount, events: 5, by: shop, window: 1d}
    rules: [{when: amount.orValue(0) > 450, then: decline, reason: large}]
    otherwise: approve
    service: {max_lateness: 30d, keep_ids: 30d}
"""


@dataclass(frozen=True)
class Payment:
    id: str
    card: str
    shop: str
    amount: float | None
    time: int

    @property
    def inputs(self):
        time = str(np.datetime64(self.time, "us")) + "Z"
        return {"card": self.card, "shop": self.shop, "amount": self.amount, "time": time}

    @property
    def outcome(self):
        return "decline" if (self.amount or 0) > 450 else "approve"

    @property
    def units(self):
        return int(Decimal(str(self.amount)) * 10**9)


def made_up_payments(seed, count):
    """Most are at one shop. Some come late or at one time, and some are sent again."""
    random = np.random.default_rng(seed)
    payments, now = [], 19_000 * DAY
    for number in range(count):
        if payments and random.random() < 0.03:
            payments.append(payments[random.integers(len(payments))])
            continue
        step = random.choice([0, 10 * 60 * SECOND, random.integers(HOUR // 4)])
        now += int(step) + (DAY if random.random() < 0.001 else 0)
        late = int(random.integers(2 * 144)) * 600 * SECOND if random.random() < 0.08 else 0
        amount = None if random.random() < 0.05 else int(random.integers(-500, 50_000)) / 100
        card = f"c{random.integers(12) if random.random() < 0.3 else random.integers(400)}"
        shop = "busy" if random.random() < 0.9 else f"s{random.integers(3)}"
        payments.append(Payment(str(number), card, shop, amount, now - late))
    return payments


def rounded(number):
    result = Long(0)
    for shift in (192, 128, 64, 0):
        result = result * Long(2) ** 64 + Long(np.uint64(abs(number) >> shift & 2**64 - 1))
    return -result if number < 0 else result


def divided(units, divisor=1):
    if divisor == 1 and units % 1000 == 0:
        return units // 1000 / 1e6
    return float(rounded(units) / (Long(10**9) * divisor))


def weight_at(time, half_life):
    exponent, rest = divmod(time, half_life)
    return exponent, int(math.exp2(rest / half_life) * 2**52)


def decayed(events, half_life, time, of):
    if not events:
        return None if of == "mean" else 0
    eras = {}
    for event in events:
        exponent, mantissa = weight_at(event.time, half_life)
        sums = eras.setdefault(exponent // 32, [0, 0])
        sums[0] += mantissa << exponent % 32
        sums[1] += (mantissa << exponent % 32) * (0 if of == "count" else event.units)
    newest, totals = max(eras), [Long(0), Long(0)]
    for era in sorted(era for era in eras if era > newest - 4):
        for part in (0, 1):
            totals[part] += np.ldexp(rounded(eras[era][part]), 32 * (era - newest))
    if of == "mean":
        return float(totals[1] / totals[0] / Long(10**9))
    exponent, mantissa = weight_at(time, half_life)
    total, unit = (totals[0], 1) if of == "count" else (totals[1], 10**9)
    return float(np.ldexp(total / Long(mantissa) / Long(unit), 32 * newest - exponent))


def features_of(payment, known):
    """`known` are the other payments that have arrived, in that order."""
    past = sorted((each for each in known if each.time <= payment.time), key=lambda each: each.time)
    at_shop = [each for each in past if each.shop == payment.shop]

    def within(length, current=True, events=at_shop):
        return [e for e in events if e.time > payment.time - length] + [payment] * current

    def priced(*arguments):
        return [each for each in within(*arguments) if each.amount is not None]

    units, earlier = [e.units for e in priced(3 * DAY)], priced(3 * DAY, False)
    count, stddev = len(units), None
    if count > 1:
        spread = rounded(count * sum(u * u for u in units) - sum(units) ** 2)
        stddev = float(np.sqrt(spread / Long(count * (count - 1))) / Long(10**9))
    by_card = within(DAY, False, [each for each in past if each.card == payment.card])
    before = within(2 * DAY, False)
    recent = [((payment.time - e.time) / 1e6, e.amount) for e in within(DAY)[-5:]]
    return {
        "count": len(within(DAY)),
        "sum": divided(sum(units)),
        "mean": divided(sum(e.units for e in earlier), len(earlier)) if earlier else None,
        "stddev": stddev,
        "min": min((e.amount for e in priced(DAY + 1)), default=None),
        "max": max((e.amount for e in priced(DAY) if e.amount < 400), default=None),
        "cards": len({each.card for each in within(2 * DAY)}),
        "known": any(each.card == payment.card for each in before),
        "since": (payment.time - by_card[-1].time) / 1e6 if by_card else None,
        "first": next((each.amount for each in priced(2 * DAY)), None),
        "last": before[-1].card if before else None,
        "faded": decayed(priced(3 * DAY), HOUR // 3, payment.time, "sum"),
        "weight": decayed(within(3 * DAY), DAY, payment.time, "count"),
        "usual": decayed(earlier, HOUR // 3, payment.time, "mean"),
        "declines": sum(each.outcome == "decline" for each in within(DAY, False)),
        "recent": base64.b64encode(np.array(recent, float).astype("<f4").tobytes()).decode(),
    }
