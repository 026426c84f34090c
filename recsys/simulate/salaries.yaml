# Simulated hires: what should this position pay, and how long will the hire stay?
task: price
records:
  source: positions.csv
  owner: company
  time: filled_at
  value: salary
  context: {title: text, city: category, years: number}
tenure: {at_least: years_seen, at_most: years_at_exit}  # at_most is empty while still employed
