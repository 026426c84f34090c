# Simulated rentals: what should this listing cost tonight?
task: price
records:
  source: nights.csv
  id: listing_id
  owner: host_id
  time: priced_at
  value: price
  context: {district: category, room: category, guests: number, weekend: category}
