- name: a careful answer on losses holds the class down
  inputs:
    horizon: 5
    loss_tolerance: 2
    goal: 3
    experience: 4
    income: 3
    savings: 3
    history: [[0.01, 0, 0], [0.02, 0, 0], [-0.01, 0, 1], [0.01, 0, 0], [0.03, 0, 0], [-0.02, 0, 0],
              [0.01, 0, 0], [0.02, 0, 1], [-0.01, 0, 0], [0.01, 0, 0], [0.03, 0, 0], [-0.02, 0, 0]]
  expect: {outcome: advise, outputs: {risk_class: 3}}

- name: growth with no tolerance of loss goes to an adviser
  like: a careful answer on losses holds the class down
  inputs: {goal: 4, loss_tolerance: 1}
  expect: {outcome: refer, reasons: [mixed_answers]}

- name: a bold client with a short horizon goes to an adviser
  like: a careful answer on losses holds the class down
  inputs: {horizon: 1, loss_tolerance: 5, goal: 4}
  expect: {outcome: refer, reasons: [far_from_allowed]}
