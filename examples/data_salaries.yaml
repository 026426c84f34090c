task: price
records:
  source: Data_Professional_Salary_Survey_Responses.xlsx
  time: Timestamp
  value: SalaryUSD
  context:
    Country: category
    JobTitle: category
    PrimaryDatabase: category
    EmploymentSector: category
    ManageStaff: category
    YearsWithThisTypeOfJob: number
workdir: .recsys-salaries
