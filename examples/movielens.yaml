task: rank
time_kind: step  # Unix seconds
interactions:
  source: ratings.csv
  user: userId
  item: movieId
  time: timestamp
  feedback:
    rating: {known_at: timestamp}
items:
  source: movies.csv
  id: movieId
  attributes: {genres: set, title: text}
exclude_seen: true
workdir: .recsys-movielens
