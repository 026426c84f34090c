task: price
records:  # one snapshot, so there is no time
  source: listings.csv
  owner: host_id
  value: price
  context:  # reviews and availability partly result from the price, and a new listing has none
    neighbourhood_cleansed: category
    room_type: category
    property_type: category
    accommodates: number
    beds: number
    amenities: set
    latitude: number
    longitude: number
workdir: .recsys-airbnb
