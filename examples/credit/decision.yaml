# A card holder asks for more credit. Amounts are in New Taiwan dollars.
name: credit
customer: customer
event: applications

inputs:
  customer: string
  product: {type: string, one_of: [card, loan]}
  amount: {type: number, min: 1}
  LIMIT_BAL: {type: number, min: 1}  # The present limit.
  AGE: {type: integer, min: 0, max: 130}  # For the legal minimum. The model does not see it.
  # Months of delay, the latest first. -1 is paid in full, and 0 is the minimum paid.
  PAY_0: integer
  PAY_2: integer
  PAY_3: integer
  PAY_4: integer
  PAY_5: integer
  PAY_6: integer
  # The last six bills, and the last six payments.
  BILL_AMT1: number
  BILL_AMT2: number
  BILL_AMT3: number
  BILL_AMT4: number
  BILL_AMT5: number
  BILL_AMT6: number
  PAY_AMT1: number
  PAY_AMT2: number
  PAY_AMT3: number
  PAY_AMT4: number
  PAY_AMT5: number
  PAY_AMT6: number

features:
  utilisation: BILL_AMT1 / LIMIT_BAL
  applications_24h: {count: applications, by: customer, window: 24h}
  requested_30d: {sum: amount, by: customer, window: 30d}

models:
  risk:
    file: model.json
    points: {score: 600, odds: 50, pdo: 20}
    reference: reference.csv

outcomes: [approve, review, decline]

rules:
  - collect:  # Each of these that holds is a reason.
      - {name: blocked, when: customer in lists.blocked, then: decline, reason: blocked}
      - {name: minor, when: AGE < 18, then: decline, reason: minor}
      - {name: in arrears, when: PAY_0 >= 3, then: decline, reason: in_arrears}
      - {name: low score, when: risk.points < 510, then: decline, reasons_from: risk}
  - {name: many applications, when: applications_24h > 3, then: review}
  - {name: much requested, when: requested_30d > 2 * LIMIT_BAL, then: review}
  - {name: over the limit, when: utilisation > 1, then: review}
  - {name: marginal score, when: risk.points < 530, then: review, reasons_from: risk}
  - {name: late last month, when: PAY_0 >= 1, then: review}
  - {name: large amount, when: "amount > tables.most[risk.points][product]", then: review}
otherwise: approve

outputs:
  most: {value: "tables.most[risk.points][product]", when: "outcome == 'approve'"}
  rate: {value: "tables.rate[risk.points]", when: "outcome == 'approve'"}

reasons:
  blocked: We cannot offer further credit on this account
  minor: You are under the age at which we can lend
  in_arrears: Your account is three months or more in arrears
  # A code with a `when` stands for its features only where its words are true.
  late_recently:
    text: Late payment in the last two months
    features: [PAY_0, PAY_2]
    when: PAY_0 > 0 || PAY_2 > 0
  late_earlier:
    text: Late payment earlier in the year
    features: [PAY_3, PAY_4, PAY_5, PAY_6]
    when: math.greatest(PAY_3, PAY_4, PAY_5, PAY_6) > 0
  repayments: {text: The way that you repay your bills, features: [PAY_0, PAY_2, PAY_3, PAY_4, PAY_5, PAY_6]}
  small_payments:
    text: The size of your recent payments
    features: [PAY_AMT1, PAY_AMT2, PAY_AMT3, PAY_AMT4, PAY_AMT5, PAY_AMT6]
  balances:
    text: The balances on your recent bills
    features: [BILL_AMT1, BILL_AMT2, BILL_AMT3, BILL_AMT4, BILL_AMT5, BILL_AMT6]
  low_limit: {text: Your present credit limit, features: LIMIT_BAL}

service:
  deadline: 500ms
  on_failure: [{cached_score: 24h}, rules_alone, review]
