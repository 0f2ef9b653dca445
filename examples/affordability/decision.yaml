# Can this applicant afford this loan? It has rules alone, and answers a decline with an offer.
name: affordability
customer: applicant.id
event: applications

inputs:
  time: timestamp
  amount: {type: number, min: 500, max: 50000}
  term: {type: integer, min: 12, max: 60}  # In months.
  applicant:
    type: object
    of:
      id: string
      born: timestamp
      income: {type: number, min: 0}  # For a month, after tax.
      postcode: string
  accounts:  # As the credit bureau lists them.
    type: list
    max_items: 200
    of:
      type: {type: string, one_of: [card, loan, mortgage]}
      payment: {type: number, min: 0}  # For a month.
      closed: optional timestamp
      defaulted: optional timestamp

features:
  age: yearsBetween(applicant.born, time.date('Europe/London'))
  open_accounts: accounts.filter(a, !has(a.closed))
  commitments: open_accounts.map(a, a.payment).sum()
  monthly_rate: tables.rate[amount] / 12
  instalment: math.ceil(100 * amount * monthly_rate / (1 - math.pow(1 + monthly_rate, -term))) / 100
  requested_30d: {sum: amount, by: applicant.id, window: 30d}

tables:
  rate: [["[500, 7500)", 0.129], ["[7500, 50000]", 0.069]]

outcomes: [approve, review, decline]

rules:
  - collect:
      - {name: minor, when: age < 18, then: decline, reason: minor}
      - name: recent default
        when: accounts.exists(a, has(a.defaulted) && monthsBetween(a.defaulted, time) < 24)
        then: decline
        reason: recent_default
      - name: unaffordable
        when: commitments + instalment > 0.4 * applicant.income
        then: decline
        reason: unaffordable
  - name: odd postcode
    when: "!applicant.postcode.trim().upperAscii().matches('^[A-Z]{1,2}[0-9][A-Z0-9]? ?[0-9][A-Z]{2}$')"
    then: review
  - {name: many cards, when: "size(open_accounts.filter(a, a.type == 'card')) > 4", then: review}
  - {name: much requested, when: requested_30d > 60000, then: review}
otherwise: approve

outputs:
  rate: {value: "tables.rate[amount]", when: outcome == 'approve'}
  instalment: {value: instalment, when: outcome == 'approve'}

counter_offers:
  amount: {find: largest, min: 1000, step: 250}
  term: {find: nearest, values: [12, 24, 36, 48, 60]}

reasons:
  minor: You are under the age at which we can lend
  recent_default: You defaulted on an account in the last two years
  unaffordable: The repayments would take too much of your income
