task: price
records:
  source: {path: h1b_disclosure_fy2017.csv, date_order: mdy, missing: [N/A]}
  where: WAGE_UNIT_OF_PAY = 'Year'  # hourly wages share the column
  owner: EMPLOYER_NAME
  time: CASE_SUBMITTED
  value: WAGE_RATE_OF_PAY_FROM
  context:  # PREVAILING_WAGE and WAGE_RATE_OF_PAY_TO would give the value away
    JOB_TITLE: text
    SOC_CODE: category
    WORKSITE_CITY: category
    WORKSITE_STATE: category
workdir: .recsys-h1b
