- name: a customer who pays in full is approved
  inputs: {
    customer: c-0001, product: loan, amount: 120000, LIMIT_BAL: 360000, AGE: 41,
    PAY_0: -1, PAY_2: -1, PAY_3: -1, PAY_4: -1, PAY_5: -1, PAY_6: -1,
    BILL_AMT1: 18400, BILL_AMT2: 21100, BILL_AMT3: 16900, BILL_AMT4: 23500, BILL_AMT5: 19800, BILL_AMT6: 17200,
    PAY_AMT1: 21100, PAY_AMT2: 16900, PAY_AMT3: 23500, PAY_AMT4: 19800, PAY_AMT5: 17200, PAY_AMT6: 20600}
  expect: {outcome: approve, reasons: [], outputs: {most: 300000, rate: 0.079}}

- name: the most that the table allows is approved
  like: a customer who pays in full is approved
  inputs: {amount: 300000}
  expect: {outcome: approve}

- name: a dollar more is reviewed, with no offer
  like: a customer who pays in full is approved
  inputs: {amount: 300001}
  expect: {outcome: review, rules: [large amount], outputs: {rate: null}}

- name: a blocked minor hears both reasons
  like: a customer who pays in full is approved
  inputs: {customer: c-0666, AGE: 17}
  expect: {outcome: decline, reasons: [blocked, minor]}

- name: three months of arrears decline
  like: a customer who pays in full is approved
  inputs: {PAY_0: 3, PAY_2: 2, PAY_3: 2}
  expect: {outcome: decline, rules: [in arrears, low score]}

- name: the fourth application in a day is reviewed
  like: a customer who pays in full is approved
  events: [{inputs: {customer: c-0001, amount: 1000}, ago: 23h, times: 3}]
  expect: {outcome: review, rules: [many applications]}

- name: over twice the limit in a month is reviewed
  like: a customer who pays in full is approved
  events: [{inputs: {customer: c-0001, amount: 600001}, ago: 29d}]
  expect: {outcome: review, rules: [much requested]}

- name: a balance over the limit is reviewed
  like: a customer who pays in full is approved
  inputs: {BILL_AMT1: 360001}
  expect: {outcome: review, rules: [over the limit]}

- name: two months' delay is reviewed for its score, with the reason
  like: a customer who pays in full is approved
  inputs: {PAY_0: 2}
  expect: {outcome: review, rules: [marginal score], reasons: [late_recently]}

- name: a month's delay is reviewed
  like: a customer who pays in full is approved
  inputs: {PAY_0: 1}
  expect: {outcome: review}

- name: nobody is approved while the model is down
  like: a customer who pays in full is approved
  failure: model_error
  expect: {outcome: review, fallback: model_error}

- name: an amount of nothing is refused
  like: a customer who pays in full is approved
  inputs: {amount: 0}
  expect: {refused: at least 1}
