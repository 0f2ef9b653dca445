# A client's questionnaire and a year of behaviour become a portfolio.
name: advice

inputs:
  # 1 is the most careful answer.
  horizon: {type: integer, min: 1, max: 5}         # Under 2 years, 2-5, 5-10, 10-20, longer.
  loss_tolerance: {type: integer, min: 1, max: 5}  # The fall that the client could bear.
  goal: {type: integer, min: 1, max: 4}            # Keep, income, balance, growth.
  experience: {type: integer, min: 1, max: 4}
  income: {type: integer, min: 1, max: 3}          # How secure it is.
  savings: {type: integer, min: 1, max: 3}         # Held elsewhere: under 3 months' costs, 3-12, more.
  # For each month, oldest first: the market's return, the client's net purchases as a share of the
  # account, and the number of trades.
  history: {type: number, shape: [36]}

features:
  points: horizon + loss_tolerance + goal + experience + income + savings
  # Other answers cannot lift a client more than one class above the loss that they could bear.
  risk_class: math.least(tables.risk_class[points], loss_tolerance + 1)

tables:
  risk_class: [["[6, 10]", 1], ["[11, 13]", 2], ["[14, 16]", 3], ["[17, 19]", 4], ["[20, 24]", 5]]
  most_equity: [[1, 0.10], [2, 0.30], [3, 0.50], [4, 0.70], [5, 0.90]]
  most_loss: [[1, 0.11], [2, 0.22], [3, 0.31], [4, 0.40], [5, 0.48]]

models:
  advisor:
    file: advisor.onnx
    inputs: [horizon, loss_tolerance, goal, experience, income, savings]

portfolio:
  proposed_by: advisor
  assets: [large_stocks, small_stocks, emerging_stocks, property, high_yield, bonds, long_bonds, gold, cash]
  limits:
    equity:
      sum: [large_stocks, small_stocks, emerging_stocks, property]
      at_most: tables.most_equity[risk_class]
    crash_loss:  # What each asset is assumed to lose in a crash.
      sum: {large_stocks: 0.5, small_stocks: 0.55, emerging_stocks: 0.6, property: 0.65,
            high_yield: 0.3, bonds: 0.05, long_bonds: 0.15, gold: 0.1}
      at_most: tables.most_loss[risk_class]
    short_horizon:
      sum: [large_stocks, small_stocks, emerging_stocks, property, long_bonds]
      at_most: 0.2
      when: horizon == 1
    inexperience:
      each: [emerging_stocks, property, high_yield]
      at_most: 0
      when: experience == 1
    concentration:
      each: [large_stocks, small_stocks, emerging_stocks, property, high_yield, long_bonds, gold]
      at_most: 0.4
    cash_reserve:
      sum: cash
      at_least: 0.15
      when: savings == 1

outcomes: [advise, refer]

rules:
  - {name: mixed answers, when: goal == 4 && loss_tolerance == 1, then: refer, reason: mixed_answers}
  - {name: far from allowed, when: portfolio.moved > 0.4, then: refer, reason: far_from_allowed}
otherwise: advise

outputs:
  risk_class: risk_class

reasons:
  mixed_answers: The client wants growth, and could bear no loss
  far_from_allowed: The client's profile points to a portfolio far from any that is suitable

service:
  on_failure: refer
