# A simulated freelance marketplace, written by `recsys demo`. Nobody in it is real.
task: rank
requests:
  source: jobs.csv
  id: job_id
  time: posted_at
  user: client_id
  context: {type_of_work: category, skills: set, region: category, budget: number, title: text}
  crosses: [[type_of_work, region]]
interactions:
  source: applications.csv
  request: job_id
  item: freelancer_id
  time: applied_at
  attributes: {bid: number}
  feedback:
    hired: {known_at: hired_at, settles_after: 30d}
    messaged: {known_at: applied_at, delay: 3d}
    rating: {known_at: completed_at}
items:
  source: freelancers.csv
  id: freelancer_id
  time: joined_at
  attributes: {region: category, skills: set}
target: [hired, messaged]
